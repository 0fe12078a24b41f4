"""Each benchmark's rules for which detections are hits, which are false positives and which don't count.

VOC and ImageNet count pixels from 1, both ends included, and so add 1 to every width. The readers already
turn such a box into the stretch that it covers, so no 1 is added here.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations
from detlab.evaluation.coco import SIZES, scored_areas
from detlab.evaluation.curves import Outcomes
from detlab.evaluation.matching import NOBODY, Pairs, box_areas, claim, find_pairs, place_in_group
from detlab.evaluation.predictions import Predictions


@dataclass(frozen=True)
class Matches:
    """The verdict on N ranked detections, against M objects."""

    detections: Predictions
    objects: NDArray[np.int64]  # [N] the object that each hit found, or NOBODY
    counted: NDArray[np.bool_]  # [N] False for a detection that is neither a hit nor a false positive
    true_labels: NDArray[np.int32]  # [M]
    wanted: NDArray[np.bool_]  # [M] False for an object that it costs nothing to miss

    @property
    def hits(self) -> NDArray[np.bool_]:
        return self.objects != NOBODY

    def outcomes(self, classes: int) -> Outcomes:
        found, counted = self.detections, self.counted
        objects = np.bincount(self.true_labels[self.wanted], minlength=classes)
        return Outcomes(found.labels[counted], found.scores[counted], self.hits[counted], objects)


def cells(truth: Annotations, images: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.int64]:
    """One number for each combination of image and class."""
    return images.astype(np.int64) * len(truth.classes) + labels


class CocoMatcher:
    """COCO's rules for boxes, where more is needed than the totals that the scoring libraries return."""

    def __init__(self, truth: Annotations, predictions: Predictions, max_dets: int) -> None:
        ranked = predictions.ranked()
        self.truth = truth
        self.detections = ranked.take(place_in_group(cells(truth, ranked.images, ranked.labels)) < max_dets)
        pairs = _pairs_by_class(truth, self.detections, truth.crowd, 0.5)
        self._pairs = pairs.sorted_by(
            -pairs.overlaps, -pairs.objects
        )  # of equal overlaps COCO takes the last
        self._areas = box_areas(self.detections.boxes)

    def match(self, iou: float = 0.5, size: str = "all") -> Matches:
        """A detection takes the best free object, and one that is ignored only if it must."""
        wanted = wanted_by_coco(self.truth, size)
        pairs = self._pairs[self._pairs.overlaps >= iou]
        taken = claim(pairs.sorted_by(~wanted[pairs.objects]), self.truth.crowd)
        return _verdict(self.truth, self.detections, taken, wanted, _within(self._areas, size))


def wanted_by_coco(truth: Annotations, size: str = "all") -> NDArray[np.bool_]:
    return ~truth.crowd & _within(scored_areas(truth), size)


def _within(areas: NDArray[np.float64], size: str) -> NDArray[np.bool_]:
    return (SIZES[size][0] <= areas) & (areas <= SIZES[size][1])


def _pairs_by_class(truth: Annotations, found: Predictions, crowd: NDArray[np.bool_], iou: float) -> Pairs:
    true_cells = cells(truth, truth.image_of_each_object(), truth.labels)
    return find_pairs(
        found.boxes, cells(truth, found.images, found.labels), truth.boxes, true_cells, crowd, iou
    )


def _verdict(
    truth: Annotations,
    found: Predictions,
    taken: Pairs,
    wanted: NDArray[np.bool_],
    false_if_unmatched: NDArray[np.bool_],
) -> Matches:
    hit = wanted[taken.objects]
    counted = false_if_unmatched.copy()
    counted[taken.detections] = hit
    return Matches(found, taken[hit].object_of_each(len(found)), counted, truth.labels, wanted)
