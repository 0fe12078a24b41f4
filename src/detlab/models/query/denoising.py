"""Zhang et al., "DINO", 2023: in training, further queries start from the objects themselves, disturbed.

Each group holds every object twice. The slightly disturbed copy must give the object back, and the other background.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from detlab.models.query.matching import UNMATCHED
from detlab.models.query.set_loss import Objects, as_corners
from detlab.ops.boxes import centres_and_sizes

RELABELLED = 0.25  # the share of queries that get a random class


class NoisyQueries(NamedTuple):
    labels: Tensor  # [B, D]
    boxes: Tensor  # [B, D, 4]
    real: Tensor  # [B, D] false where the slot held no object
    groups: Tensor  # [D] from 1
    objects: Objects  # [B, D / 2] once for each group
    queries: Tensor  # [B, D / 2] the query that must give each of those back

    def visible(self, ordinary: int) -> Tensor:
        """[Q + D, Q + D]. The ordinary queries come first, and all may see them. A group is seen only by itself."""
        groups = torch.cat([self.groups.new_zeros(ordinary), self.groups])
        return (groups == 0) | (groups == groups[:, None])


def noisy_queries(objects: Objects, count: int, classes: int) -> NoisyQueries:
    """At most `count` positives for an image, and as many negatives. Of more objects than that, some are drawn."""
    slots, device = min(count, objects.valid.shape[1]), objects.valid.device
    groups = count // slots
    drawn = (
        (torch.rand(objects.valid.shape, device=device) + objects.valid).topk(slots).indices.repeat(1, groups)
    )
    boxes = objects.boxes.take_along_dim(drawn[..., None], 1)
    objects = Objects(boxes, *(values.gather(1, drawn) for values in objects[1:]))

    labels, boxes = objects.labels.repeat(1, 2), boxes.repeat(1, 2, 1)
    labels = torch.where(
        torch.rand(labels.shape, device=device) < RELABELLED, torch.randint_like(labels, classes), labels
    )
    index = torch.arange(2 * groups * slots, device=device)
    # A positive's corners move by up to half of the box's side, and a negative's by a half to the whole.
    reach = torch.rand_like(boxes) + (index >= groups * slots)[:, None]
    moves = reach * (2 * torch.randint_like(boxes, 2) - 1) * boxes[..., 2:].repeat(1, 1, 2) / 2
    centres, sizes = centres_and_sizes((as_corners(boxes) + moves).clamp(0, 1))
    return NoisyQueries(
        labels,
        torch.cat([centres, sizes.abs()], -1),
        objects.valid.repeat(1, 2),
        1 + index // slots % groups,
        objects,
        torch.where(objects.valid, index[: groups * slots], UNMATCHED),
    )
