"""Box losses. Each says whether it compares encoded offsets or decoded corners, and brings its own weight."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from detlab.ops.boxes import area, intersection


class BoxLoss(nn.Module):
    """Predicted and true [..., 4] -> weighted loss [...]."""

    wants_corners: ClassVar[bool]


class SmoothL1Loss(BoxLoss):
    """Girshick, "Fast R-CNN", 2015: quadratic within `beta` of the target. `beta=0` is the L1 loss."""

    wants_corners = False

    def __init__(self, *, beta: NonNegativeFloat = 1 / 9, weight: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.beta, self.weight = beta, weight

    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:
        return self.weight * F.smooth_l1_loss(predicted, true, reduction="none", beta=self.beta).sum(-1)


class GIoULoss(BoxLoss):
    """Rezatofighi et al., "Generalized Intersection over Union", 2019."""

    wants_corners = True

    def __init__(self, *, weight: NonNegativeFloat = 2.0) -> None:
        super().__init__()
        self.weight = weight

    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:
        overlap = intersection(predicted, true)
        union = area(predicted) + area(true) - overlap
        hull = area(
            torch.cat(
                [predicted[..., :2].minimum(true[..., :2]), predicted[..., 2:].maximum(true[..., 2:])], -1
            )
        )
        return self.weight * (1 - overlap / union + (hull - union) / hull)
