"""What a classification loss decides: the output layer, and how its logits become scores."""

from abc import ABC, abstractmethod

from torch import Tensor, nn


class ClassificationLoss(nn.Module, ABC):
    @abstractmethod
    def initial_bias(self) -> Tensor:
        """[K], for an output layer of K columns: one for each class, and one for background if the loss has it."""

    @abstractmethod
    def forward(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """Logits [B, P, K], labels [B, P] (BACKGROUND or a class) and weights [B, P] -> each image's sum [B]."""

    @abstractmethod
    def scores(self, logits: Tensor) -> Tensor:
        """[..., K] -> each class's probability [..., C]."""
