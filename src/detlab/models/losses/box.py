"""Box losses. Each says whether it compares encoded offsets or decoded corners, and brings its own weight."""

import math
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from detlab.ops.boxes import area, centres_and_sizes, hull, intersection, iou


class BoxLoss(nn.Module):
    """Predicted and true [..., 4] -> weighted loss [...]."""

    wants_corners: ClassVar[bool] = False

    def __init__(self, *, weight: NonNegativeFloat = 1.0) -> None:
        super().__init__()
        self.weight = weight


class SmoothL1Loss(BoxLoss):
    """Girshick, "Fast R-CNN", 2015: quadratic within `beta` of the target. `beta=0` is the L1 loss."""

    def __init__(self, *, beta: NonNegativeFloat = 1 / 9, weight: NonNegativeFloat = 1.0) -> None:
        super().__init__(weight=weight)
        self.beta = beta

    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:
        return self.weight * F.smooth_l1_loss(predicted, true, reduction="none", beta=self.beta).sum(-1)


class L2Loss(BoxLoss):
    """The sum of squared errors, as in the first three YOLOs."""

    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:
        return self.weight * (predicted - true).square().sum(-1)


class IoULoss(BoxLoss):
    """1 - IoU. Its subclasses add a penalty, which still pulls where the boxes do not meet."""

    wants_corners = True

    def __init__(self, *, weight: NonNegativeFloat = 2.0) -> None:
        super().__init__(weight=weight)

    def forward(self, predicted: Tensor, true: Tensor) -> Tensor:
        return self.weight * (1 - self.similarity(predicted, true))

    @staticmethod
    def similarity(predicted: Tensor, true: Tensor) -> Tensor:
        return iou(predicted, true)


class GIoULoss(IoULoss):
    """Rezatofighi et al., "Generalized Intersection over Union", 2019: the empty share of the box around both."""

    @staticmethod
    def similarity(predicted: Tensor, true: Tensor) -> Tensor:
        overlap, around = intersection(predicted, true), area(hull(predicted, true))
        union = area(predicted) + area(true) - overlap
        return overlap / union - (around - union) / around


class DIoULoss(IoULoss):
    """Zheng et al., "Distance-IoU Loss", 2020: the centres' distance over the hull's diagonal, squared."""

    @staticmethod
    def similarity(predicted: Tensor, true: Tensor) -> Tensor:
        return iou(predicted, true) - _distance_penalty(predicted, true)


class CIoULoss(IoULoss):
    """The same paper's complete form, which adds the difference of aspect ratios."""

    @staticmethod
    def similarity(predicted: Tensor, true: Tensor) -> Tensor:
        overlap = iou(predicted, true)
        angles = [torch.atan2(b[..., 2] - b[..., 0], b[..., 3] - b[..., 1] + 1e-7) for b in (predicted, true)]
        aspect = (2 / math.pi * (angles[0] - angles[1])).square()
        trade_off = (aspect / (1 - overlap + aspect + 1e-7)).detach()
        return overlap - _distance_penalty(predicted, true) - trade_off * aspect


def _distance_penalty(predicted: Tensor, true: Tensor) -> Tensor:
    apart = centres_and_sizes(predicted)[0] - centres_and_sizes(true)[0]
    return apart.square().sum(-1) / centres_and_sizes(hull(predicted, true))[1].square().sum(-1)
