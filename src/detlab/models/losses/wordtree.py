"""WordTree. Redmon and Farhadi, "YOLO9000", 2017: a softmax over each group of siblings in a tree of classes.

A class's probability is the product along its path to the top, so the loss for a dog says nothing of its breed.
The paper shows a box's most specific confident class. We score every class, as ranking them for AP needs.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from detlab.errors import DetlabError
from detlab.models.losses.classification import ClassificationLoss, ClassTargets
from detlab.structures import BACKGROUND

TOP = -1  # the parent of a node that has none
OBJECT_PRIOR = 0.01  # the probability that a prior starts with of not being background


class WordTree(ClassificationLoss):
    """`hierarchy` holds each node's parent: the classes' first, then those of nodes that only group them.

    Training turns a file's path into that list. Without one the tree is flat. Background, where the model leaves
    it to this loss, is a last node at the top.
    """

    groups: Tensor  # [K] one more than each node's parent
    paths: Tensor  # [C or C + 1, depth] each class's nodes from itself upwards, padded with TOP

    def __init__(
        self, num_classes: int, background: bool, *, hierarchy: str | list[int] | None = None
    ) -> None:
        super().__init__(num_classes, background)
        if isinstance(hierarchy, str):
            raise DetlabError(
                f"loss.hierarchy={hierarchy} has not been read; pass it through detlab.data.hierarchy.read_parents."
            )
        parents = [TOP] * num_classes if hierarchy is None else list(hierarchy)
        if len(parents) < num_classes or not all(TOP <= parent < len(parents) for parent in parents):
            raise DetlabError(
                f"loss.hierarchy lists no parent for some of the {num_classes} classes; give a hierarchy file."
            )
        paths = [_path(node, parents) for node in range(num_classes)]
        if background:
            paths.append([len(parents)])
            parents.append(TOP)
        depth = max(map(len, paths))
        padded = [path + [TOP] * (depth - len(path)) for path in paths]
        self.top_nodes = parents.count(TOP)
        self.register_buffer("groups", torch.tensor(parents) + 1, persistent=False)
        self.register_buffer("paths", torch.tensor(padded), persistent=False)

    def initial_bias(self) -> Tensor:
        bias = torch.zeros(len(self.groups))
        if self.background:
            bias[-1] = math.log((self.top_nodes - 1) * (1 - OBJECT_PRIOR) / OBJECT_PRIOR)
        return bias

    def labels_of_columns(self) -> Tensor:
        labels = torch.arange(len(self.groups))  # those of the grouping nodes belong to no class
        if self.background:
            labels[-1] = BACKGROUND
        return labels

    def forward(self, logits: Tensor, targets: ClassTargets) -> Tensor:
        # Without a node for background, such priors have no weight, and any class will do for them.
        paths = self.paths[torch.where(targets.labels == BACKGROUND, len(self.paths) - 1, targets.labels)]
        along = self._log_given_parent(logits).gather(-1, paths.clamp(min=0))
        return -(torch.where(paths == TOP, 0, along).sum(-1) * targets.weights).sum(1)

    def scores(self, logits: Tensor) -> Tensor:
        given_parent = self._log_given_parent(logits)
        total = given_parent[..., : self.num_classes]
        for nodes in self.paths[: self.num_classes, 1:].T:
            total = total + torch.where(nodes == TOP, 0, given_parent.index_select(-1, nodes.clamp(min=0)))
        return total.exp()

    def _log_given_parent(self, logits: Tensor) -> Tensor:
        """[..., K] -> the log-softmax within each group."""
        logits, groups = logits.float(), self.groups.expand_as(logits)
        empty = logits.new_zeros(*logits.shape[:-1], len(self.groups) + 1)
        highest = empty.scatter_reduce(-1, groups, logits.detach(), "amax", include_self=False)
        shifted = logits - highest.gather(-1, groups)
        return shifted - empty.scatter_add(-1, groups, shifted.exp()).gather(-1, groups).log()


def _path(node: int, parents: Sequence[int]) -> list[int]:
    path = [node]
    while (node := parents[node]) != TOP:
        if node in path:
            raise DetlabError(f"loss.hierarchy puts node {node} above itself; give a hierarchy file.")
        path.append(node)
    return path
