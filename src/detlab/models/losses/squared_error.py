"""Redmon et al., "You Only Look Once", 2016: each output is a class's probability itself, learned by least squares."""

import torch
from torch import Tensor

from detlab.models.losses.classification import ClassificationLoss, ClassTargets


class SquaredError(ClassificationLoss):
    """Background, where the model leaves it to this loss, is 0 in every class."""

    def initial_bias(self) -> Tensor:
        return torch.full((self.num_classes,), 0.0 if self.background else 1 / self.num_classes)

    def forward(self, logits: Tensor, targets: ClassTargets) -> Tensor:
        if targets.heat is None:
            true = targets.labels[..., None] == torch.arange(self.num_classes, device=logits.device)
        else:
            true = targets.heat == 1
        return ((logits.float() - true.float()).square().sum(-1) * targets.weights).sum(1)

    def scores(self, logits: Tensor) -> Tensor:
        return logits.float().clamp(0, 1)
