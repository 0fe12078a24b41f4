"""What becomes of one image's overlapping detections of a class. Any model takes any of these."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat
from torch import Tensor

from detlab.ops.nms import nms, soft_nms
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
        kept = found.scores.argsort(descending=True, stable=True)[:limit]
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
        def kept(shares: NDArray[np.float32]) -> NDArray[np.float32]:
            return (shares <= self.iou).astype(np.float32)

        return soft_nms(
            found.boxes, found.scores, found.labels, kept, score_threshold, limit, by_own_area=True
        )


class SoftNMS(Suppression):
    """Bodla et al., "Soft-NMS", 2017: an overlapped box loses score, and goes only below the model's threshold."""

    @abstractmethod
    def decay(self, overlaps: NDArray[np.float32]) -> NDArray[np.float32]: ...

    def survivors(self, found: Detections, score_threshold: float, limit: int) -> tuple[Tensor, Tensor]:
        return soft_nms(found.boxes, found.scores, found.labels, self.decay, score_threshold, limit)


class LinearSoftNMS(SoftNMS):
    def __init__(self, *, iou: Share = 0.3) -> None:
        self.iou = iou

    def decay(self, overlaps: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.where(overlaps > self.iou, 1 - overlaps, 1)


class GaussianSoftNMS(SoftNMS):
    def __init__(self, *, sigma: PositiveFloat = 0.5) -> None:
        self.sigma = sigma

    def decay(self, overlaps: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.exp(overlaps**2 / -self.sigma)
