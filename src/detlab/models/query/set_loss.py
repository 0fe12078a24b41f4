"""The set prediction loss of Carion et al., "End-to-End Object Detection with Transformers", 2020.

Boxes here are a centre and a size, as shares of the image's own width and height.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from detlab.models.losses.box import BoxLoss
from detlab.models.losses.classification import ClassificationLoss, ClassTargets
from detlab.models.query.matching import UNMATCHED, hungarian
from detlab.ops.boxes import area, centres_and_sizes, corners, intersection, iou
from detlab.structures import BACKGROUND, Batch

IGNORED_SHARE = 0.5  # an unmatched box with more than this inside a crowd is not taken for background

type ClassCost = Callable[[Tensor], Tensor]
"""From the probability that a query gives an object's class, to the cost of pairing the two."""


def as_corners(boxes: Tensor) -> Tensor:
    return corners(*boxes.split(2, dim=-1))


class Answers(NamedTuple):
    """What L layers say for each of Q queries. The last layer's is the detector's."""

    logits: Tensor  # [L, B, Q, K]
    boxes: Tensor  # [L, B, Q, 4] float32


class Objects(NamedTuple):
    boxes: Tensor  # [B, G, 4]
    labels: Tensor
    valid: Tensor
    ignore: Tensor

    @classmethod
    def of(cls, batch: Batch) -> Self:
        targets = batch.targets
        boxes = torch.cat(centres_and_sizes(targets.boxes), -1) / batch.sizes.flip(1).repeat(1, 2)[:, None]
        return cls(boxes, targets.labels, targets.valid, targets.ignore)


class SetLoss(nn.Module):
    """The user's box loss stands beside an L1 loss, in the matching cost as in the loss itself."""

    def __init__(
        self,
        class_loss: ClassificationLoss,
        box_loss: BoxLoss,
        class_cost: ClassCost,
        l1_weight: float,
        no_object_weight: float | None,
    ) -> None:
        super().__init__()
        self.class_loss, self.box_loss, self.class_cost = class_loss, box_loss, class_cost
        self.l1_weight, self.softmax = l1_weight, len(class_loss.initial_bias()) > class_loss.num_classes
        self.no_object_weight = no_object_weight or (0.1 if self.softmax else 1.0)

    def forward(self, answers: Answers, objects: Objects) -> dict[str, Tensor]:
        """The last layer's terms, and the sum of all the others'."""
        terms = self.terms(answers, objects, self.match(answers, objects), ~self._ignored(answers, objects))
        auxiliary = torch.stack(list(terms.values()))[:, :-1].sum()
        return {name: term[-1] for name, term in terms.items()} | {"auxiliary": auxiliary}

    @torch.no_grad()
    def match(self, answers: Answers, objects: Objects) -> Tensor:
        """Each object's query in each layer, [L, B, G]."""
        scores = self.class_loss.scores(answers.logits).mT.take_along_dim(objects.labels[None, ..., None], 2)
        l1, box = self._box_errors(answers.boxes[:, :, None], objects.boxes[:, :, None])
        return hungarian(self.class_cost(scores) + l1 + box, objects.valid)

    def terms(
        self, answers: Answers, objects: Objects, queries: Tensor, counted: Tensor
    ) -> dict[str, Tensor]:
        """Each layer's [L], given each object's query [L, B, G]. Only `counted` queries [L, B, Q] are background."""
        matched, (layers, images, count) = queries != UNMATCHED, answers.boxes.shape[:3]
        found = matched.sum((1, 2)).clamp(min=1)
        predicted = answers.boxes.take_along_dim(queries.clamp(min=0)[..., None], 2)
        l1, box = (
            (errors * matched).sum((1, 2)) / found for errors in self._box_errors(predicted, objects.boxes)
        )

        def at_queries(values: Tensor, rest: float) -> Tensor:
            spread = values.new_full((layers, images, count + 1), rest)  # the last takes what is unmatched
            return spread.scatter(2, queries % (count + 1), values.expand_as(queries))[..., :-1].flatten(0, 1)

        labels = at_queries(objects.labels, BACKGROUND)
        weights = torch.where(labels == BACKGROUND, self.no_object_weight * counted.flatten(0, 1), 1.0)
        quality = None
        if self.class_loss.wants_quality:
            quality = at_queries(iou(as_corners(predicted.detach()), as_corners(objects.boxes)), 0)
        sums = self.class_loss(answers.logits.flatten(0, 1), ClassTargets(labels, weights, quality))
        # DETR's softmax is a weighted mean over the queries. Its successors' sigmoids are divided by the objects.
        normaliser = weights.view(layers, -1).sum(1).clamp(min=1) if self.softmax else found
        return {"class": sums.view(layers, -1).sum(1) / normaliser, "l1": l1, "box": box}

    def _box_errors(self, predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
        l1 = self.l1_weight * (predicted - true).abs().sum(-1)
        if self.box_loss.wants_corners:
            predicted, true = as_corners(predicted), as_corners(true)
        return l1, self.box_loss(*torch.broadcast_tensors(predicted, true))

    @torch.no_grad()
    def _ignored(self, answers: Answers, objects: Objects) -> Tensor:
        boxes = as_corners(answers.boxes)[:, :, None]
        inside = intersection(boxes, as_corners(objects.boxes)[:, :, None]) > IGNORED_SHARE * area(boxes)
        return (inside & objects.ignore[..., None]).any(2)
