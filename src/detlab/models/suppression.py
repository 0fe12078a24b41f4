"""What becomes of one image's overlapping detections of a class. Any model takes any of these."""

from abc import ABC, abstractmethod

from pydantic import PositiveFloat
from torch import Tensor

from detlab.ops.nms import Decay, best_first, nms, soft_nms
from detlab.settings import Share
from detlab.structures import Detections


class Suppression(ABC):
    def __call__(self, found: Detections, score_threshold: float, limit: int) -> Detections:
        """At most `limit` detections, best first."""
        kept, scores = self.survivors(found, score_threshold, limit)
        return Detections(found.boxes[kept], scores, found.labels[kept])

    @abstractmethod
    def survivors(self, found: Detections, score_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
        """Their indices and their final scores."""


class NoSuppression(Suppression):
    def survivors(self, found: Detections, score_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
        kept = best_first(found.scores, limit)
        return kept, found.scores[kept]


class HardNMS(Suppression):
    def __init__(self, *, iou: Share = 0.5) -> None:
        self.iou = iou

    def survivors(self, found: Detections, score_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
        kept = nms(found.boxes, found.scores, found.labels, self.iou, limit)
        return kept, found.scores[kept]


class SoftNMS(Suppression):
    """Bodla et al., "Soft-NMS", 2017: an overlapped box loses score, and goes only below the model's threshold."""

    decay: Decay
    by_own_area = False

    def survivors(self, found: Detections, score_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
        return soft_nms(
            found.boxes, found.scores, found.labels, self.decay, score_threshold, limit, self.by_own_area
        )


class LinearSoftNMS(SoftNMS):
    def __init__(self, *, iou: Share = 0.3) -> None:
        self.decay = Decay(above=iou)


class GaussianSoftNMS(SoftNMS):
    def __init__(self, *, sigma: PositiveFloat = 0.5) -> None:
        self.decay = Decay(steepness=1 / sigma)


class CoverNMS(SoftNMS):
    """DPM's rule: a box goes if a better one covers more than `iou` of its own area, however large that one is."""

    by_own_area = True

    def __init__(self, *, iou: Share = 0.5) -> None:
        self.decay = Decay(above=iou, removes=True)
