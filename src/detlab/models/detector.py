"""What training, scoring and the stopwatch need of any detector."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from detlab.ops.grouping import BoxFinder
from detlab.structures import Batch, Detections


class Detector(nn.Module, ABC):
    """Neither method changes its return type with the train or eval mode."""

    family: ClassVar[str]
    """Chooses the LightningModule that trains it."""

    learns_image_labels: ClassVar[bool] = False
    """Whether `loss` learns from `Targets.image_labels`. Any other would take such images for background."""

    predicts_masks: ClassVar[bool] = False
    """Whether `loss` needs `Targets.masks`, and `predict` gives `Detections.masks`."""

    has_classes: ClassVar[bool] = True
    """A detector without them makes proposals, which are scored by recall."""

    max_dets: int = 100
    """The most detections that `predict` returns for one image."""

    score_threshold: float
    """`predict` returns nothing that scores lower. It is low, as scoring wants; showing results wants more."""

    def slow_proposals(self) -> tuple[BoxFinder, int] | None:
        """What finds `Targets.proposals`, and how many an image should have, if they are worth finding beforehand."""
        return None

    @abstractmethod
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, already weighted. Training minimises their sum."""

    @abstractmethod
    def predict(self, batch: Batch) -> list[Detections]:
        """Each image's detections, in the pixels of the batch."""
