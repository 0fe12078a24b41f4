"""Softmax cross-entropy, with the hard negative mining of Liu et al., "SSD", 2016. Background is column 0."""

import math
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor

from detlab.errors import MeaninglessCombination
from detlab.models.losses.classification import ClassificationLoss, ClassTargets
from detlab.structures import BACKGROUND

OBJECT_PRIOR = 0.05  # the probability that a prior starts with of being any object at all


class CrossEntropy(ClassificationLoss):
    """Only an image's hardest negatives count: `negatives_per_positive` of them, which `auto` makes 3, or all."""

    def __init__(
        self,
        num_classes: int,
        background: bool,
        *,
        negatives_per_positive: PositiveFloat | Literal["auto", "all"] = "auto",
    ) -> None:
        super().__init__(num_classes, background)
        if not background and negatives_per_positive != "auto":
            raise MeaninglessCombination(
                "loss.negatives_per_positive does nothing in a model whose objectness learns the background; "
                "leave it out."
            )
        self.ratio = {"auto": 3 if background else None, "all": None}.get(
            str(negatives_per_positive), negatives_per_positive
        )

    def initial_bias(self) -> Tensor:
        if not self.background:
            return torch.zeros(self.num_classes)
        background = math.log(self.num_classes * (1 - OBJECT_PRIOR) / OBJECT_PRIOR)
        return torch.tensor([background, *[0.0] * self.num_classes])

    def forward(self, logits: Tensor, targets: ClassTargets) -> Tensor:
        logits, positive = logits.float(), targets.labels != BACKGROUND
        columns = targets.labels + 1 if self.background else targets.labels.clamp(min=0)
        terms = (logits.logsumexp(-1) - logits.gather(-1, columns[..., None])[..., 0]) * targets.weights
        if not isinstance(self.ratio, int | float):
            return terms.sum(1)
        negatives = torch.where(positive, 0, terms).sort(dim=1, descending=True, stable=True).values
        quota = self.ratio * positive.sum(1, keepdim=True).clamp(min=1)
        hardest = torch.arange(negatives.shape[1], device=logits.device) < quota
        return (terms * positive + negatives * hardest).sum(1)

    def scores(self, logits: Tensor) -> Tensor:
        return logits.float().softmax(-1)[..., int(self.background) :]
