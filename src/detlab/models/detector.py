"""What training, scoring and the stopwatch need of any detector."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from torch import Tensor, nn

from detlab.ops.grouping import BoxFinder
from detlab.ops.portable import exporting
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

    cpu_only: ClassVar[bool] = False
    """Whether it runs on the CPU and in float32, whatever else there is."""

    sees_padding: ClassVar[bool] = False
    """Whether padding would change every result, so that `predict` cuts it off."""

    rounds: ClassVar[int | None] = None
    """For one that is fitted in passes over the whole training set, and not by gradients: the usual number."""

    open_ended: ClassVar[tuple[str, ...]] = ()
    """Tensors whose rows stand alone, so that fine-tuning keeps those it has when their number changes."""

    static_methods: tuple[str, ...] = ()
    """Those that `loss` calls whose shapes follow from the batch's alone, by dotted path. They can be compiled."""

    max_dets: int = 100
    """The most detections that `predict` returns for one image."""

    most_objects: int | None = None
    """The most objects that it can learn or find in one image, if its design sets a limit."""

    score_threshold: float
    """`predict` returns nothing that scores lower. It is low, as scoring wants; showing results wants more."""

    def slow_proposals(self) -> tuple[BoxFinder, int] | None:
        """What finds `Targets.proposals`, and how many an image should have, if they are worth finding beforehand."""
        return None

    def classes_of_rows(self) -> dict[str, Tensor]:
        """For fine-tuning: by a tensor's name, the label that each of its rows serves, or BACKGROUND for all.

        It is needed only where the rows are not equal blocks, each of which ends in one row for each class.
        """
        return {}

    @abstractmethod
    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Named scalar terms, already weighted. Training minimises their sum."""

    @abstractmethod
    def predict(self, batch: Batch) -> list[Detections]:
        """Each image's detections, in the pixels of the batch."""


def without_padding(batch: Batch, detect: Callable[[Batch], list[Detections]]) -> list[Detections]:
    """Detect in the images of each size apart, for a model in which every cell sees any padding."""
    if exporting():  # one image, which is not padded for such a model
        return detect(batch)
    groups: dict[tuple[int, ...], list[int]] = {}
    for index, size in enumerate(batch.sizes.tolist()):
        groups.setdefault(tuple(size), []).append(index)
    found: dict[int, Detections] = {}
    for indices in groups.values():
        found.update(zip(indices, detect(batch.of_images(indices)), strict=True))
    return [found[index] for index in range(len(found))]
