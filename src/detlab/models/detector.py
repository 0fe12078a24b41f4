"""What training, scoring and the stopwatch need of any detector."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from detlab.structures import Batch, Detections


class Detector(nn.Module, ABC):
    """Neither method changes its return type with the train or eval mode."""

    family: ClassVar[str]
    """Chooses the LightningModule that trains it."""

    learns_image_labels: ClassVar[bool] = False
    """Whether `loss` learns from `Targets.image_labels`. Any other would take such images for background."""

    max_dets: int = 100
    """The most detections that `predict` returns for one image."""

    score_threshold: float
    """`predict` returns nothing that scores lower. It is low, as scoring wants; showing results wants more."""

    @abstractmethod
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, already weighted. Training minimises their sum."""

    @abstractmethod
    def predict(self, batch: Batch) -> list[Detections]:
        """Each image's detections, in the pixels of the batch."""
