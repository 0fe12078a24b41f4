"""What a classification loss decides: the output layer, and how its logits become scores."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn


class ClassTargets(NamedTuple):
    labels: Tensor  # [B, P] BACKGROUND or a class
    weights: Tensor  # [B, P]
    quality: Tensor | None = (
        None  # [B, P] the score that a positive should have, for a loss that `wants_quality`
    )
    # [B, P, C], for losses that score each class alone: 1 for every class that is true, which may be several,
    # and between 0 and 1 where a false one is nearly true and so costs less.
    heat: Tensor | None = None


class ClassificationLoss(nn.Module, ABC):
    wants_quality: ClassVar[bool] = False

    def __init__(self, num_classes: int, background: bool) -> None:
        """`background` is false where an objectness branch tells of it, and the loss sees only positives."""
        super().__init__()
        self.num_classes, self.background = num_classes, background

    @abstractmethod
    def initial_bias(self) -> Tensor:
        """[K], for an output layer of K columns: one for each class, and one for background if the loss has it."""

    def labels_of_columns(self) -> Tensor:
        """[K]. Any column for background is the first, and has the label BACKGROUND."""
        return torch.arange(self.num_classes - len(self.initial_bias()), self.num_classes)

    @abstractmethod
    def forward(self, logits: Tensor, targets: ClassTargets) -> Tensor:
        """Logits [B, P, K] in any precision -> each image's sum [B], in float32."""

    @abstractmethod
    def scores(self, logits: Tensor) -> Tensor:
        """[..., K] -> each class's probability [..., C], in float32."""
