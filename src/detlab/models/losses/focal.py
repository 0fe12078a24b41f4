"""The focal loss, and its two forms that teach a score to be the quality of its box."""

from typing import Annotated

import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from detlab.models.losses.sigmoid import Prior, SigmoidLoss, focal_term
from detlab.settings import Share


class FocalLoss(SigmoidLoss):
    """Lin et al., "Focal Loss for Dense Object Detection", 2017: -alpha_t (1 - p_t)^gamma log p_t.

    With no `alpha`, positives and negatives weigh 1, as in CornerNet and CenterNet.
    """

    def __init__(
        self,
        num_classes: int,
        background: bool,
        *,
        alpha: Share | None = 0.25,
        gamma: NonNegativeFloat = 2.0,
        prior: Prior = "auto",
    ) -> None:
        super().__init__(num_classes, background, prior, 1 if alpha is None else 1 - alpha, gamma)
        self.positive_weight = 1 if alpha is None else alpha

    def positive_term(self, logits: Tensor, quality: Tensor) -> Tensor:
        return self.positive_weight * focal_term(-logits, self.gamma)


class QualityFocalLoss(SigmoidLoss):
    """Li et al., "Generalized Focal Loss", 2020: |q - p|^beta times the cross-entropy with the quality q."""

    wants_quality = True

    def __init__(
        self,
        num_classes: int,
        background: bool,
        *,
        beta: Annotated[float, Field(ge=1)] = 2.0,
        prior: Prior = "auto",
    ) -> None:
        super().__init__(num_classes, background, prior, negative_weight=1, gamma=beta)

    def positive_term(self, logits: Tensor, quality: Tensor) -> Tensor:
        return (quality - logits.sigmoid()).abs() ** self.gamma * _cross_entropy(logits, quality)


class VarifocalLoss(SigmoidLoss):
    """Zhang et al., "VarifocalNet", 2021: negatives are focal, and a positive weighs its quality q."""

    wants_quality = True

    def __init__(
        self,
        num_classes: int,
        background: bool,
        *,
        alpha: Share = 0.75,
        gamma: NonNegativeFloat = 2.0,
        prior: Prior = "auto",
    ) -> None:
        super().__init__(num_classes, background, prior, alpha, gamma)

    def positive_term(self, logits: Tensor, quality: Tensor) -> Tensor:
        return quality * _cross_entropy(logits, quality)


def _cross_entropy(logits: Tensor, wanted: Tensor) -> Tensor:
    return F.softplus(logits) - wanted * logits
