"""What becomes of one image's overlapping detections of a class. Any model takes any of these."""

import math
from abc import ABC, abstractmethod
from typing import Any

from pydantic import PositiveFloat
from torch import Tensor

from detlab.ops.nms import best_first, nms, soft_nms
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


class CoverNMS(HardNMS):
    """DPM's rule: a box goes if a better one covers more than `iou` of its own area, however large that one is."""

    def survivors(self, found: Detections, score_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
        def kept(shares: Any) -> Any:
            return 1.0 * (shares <= self.iou)

        return soft_nms(
            found.boxes, found.scores, found.labels, kept, score_threshold, limit, by_own_area=True
        )


class SoftNMS(Suppression):
    """Bodla et al., "Soft-NMS", 2017: an overlapped box loses score, and goes only below the model's threshold."""

    @abstractmethod
    def decay(self, overlaps: Any) -> Any: ...

    def survivors(self, found: Detections, score_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
        return soft_nms(found.boxes, found.scores, found.labels, self.decay, score_threshold, limit)


class LinearSoftNMS(SoftNMS):
    def __init__(self, *, iou: Share = 0.3) -> None:
        self.iou = iou

    def decay(self, overlaps: Any) -> Any:
        return 1 - overlaps * (overlaps > self.iou)


class GaussianSoftNMS(SoftNMS):
    def __init__(self, *, sigma: PositiveFloat = 0.5) -> None:
        self.sigma = sigma

    def decay(self, overlaps: Any) -> Any:
        return math.exp(-1 / self.sigma) ** (overlaps * overlaps)
