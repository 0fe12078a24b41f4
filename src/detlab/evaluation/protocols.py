"""Each benchmark's rules for which detections are hits, which are false positives and which don't count.

VOC and ImageNet count pixels from 1, both ends included, and so add 1 to every width. The readers already
turn such a box into the stretch that it covers, so no 1 is added here.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.data.rows import take_objects
from detlab.data.table import Annotations
from detlab.evaluation.coco import SIZES, scored_areas
from detlab.evaluation.curves import ELEVEN_RECALLS, Outcomes
from detlab.evaluation.matching import (
    NOBODY,
    Pairs,
    box_areas,
    claim,
    find_pairs,
    overlap,
    place_in_group,
    spans,
)
from detlab.evaluation.predictions import Predictions, to_xywh

log = logging.getLogger(__name__)

_SAME_BOX = 0.99  # an IoU that allows for rounding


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
        ranked = predictions.ranked(truth)
        self.truth = truth
        self.detections = ranked.take(place_in_group(cells(truth, ranked.images, ranked.labels)) < max_dets)
        pairs = pairs_by_class(truth, self.detections, truth.crowd, 0.5)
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


def match_voc(truth: Annotations, ranked: Predictions, iou: float) -> Matches:
    """A detection takes the object that it overlaps most, and is a false positive if that one is taken."""
    ignored = truth.difficult | truth.crowd
    taken = claim(pairs_by_class(truth, ranked, np.zeros_like(ignored), iou).favourites(), ignored)
    return _verdict(truth, ranked, taken, ~ignored, np.ones(len(ranked), bool))


def match_imagenet(truth: Annotations, ranked: Predictions, iou: float) -> Matches:
    """A detection takes the best free object. A small object forgives 5 pixels too many on each side."""
    blacklist = np.zeros(0, np.int64) if truth.blacklist is None else cells(truth, *truth.blacklist.T)
    dropped = np.isin(cells(truth, truth.image_of_each_object(), truth.labels), blacklist)
    ignored = truth.difficult | truth.crowd | dropped
    width, height = to_xywh(truth.boxes)[:, 2:].clip(0).T
    needed = np.minimum(iou, width * height / ((width + 10) * (height + 10)))
    pairs = pairs_by_class(truth, ranked, np.zeros_like(ignored), needed[needed > 0].min(initial=iou))
    taken = claim(pairs[pairs.overlaps >= needed[pairs.objects]], ignored)
    false_if_unmatched = ~np.isin(cells(truth, ranked.images, ranked.labels), blacklist)
    return _verdict(truth, ranked, taken, ~ignored, false_if_unmatched)


def match_open_images(truth: Annotations, ranked: Predictions, iou: float) -> Matches:
    """VOC's rule for single objects. Leftover detections inside a group-of box make one hit between them.

    Labels are copied to their ancestors and predictions are not. A detection counts only where its class
    was verified, as present or as absent.
    """
    truth = _with_ancestors(truth)
    pairs = pairs_by_class(truth, ranked, truth.crowd, iou)
    singles = claim(pairs[~truth.crowd[pairs.objects]].favourites(), truth.difficult)
    leftover = pairs[truth.crowd[pairs.objects] & ~np.isin(pairs.detections, singles.detections)]
    # A detection can lie wholly inside several groups. The challenge's code takes the first in the file, so
    # that even the labels can't find a group within another. We do too, unless it is one group's very box.
    fit = overlap(ranked.boxes[leftover.detections], truth.boxes[leftover.objects], crowd=False)
    grouped = leftover.sorted_by(-leftover.overlaps, np.where(fit >= _SAME_BOX, -fit, 0)).favourites()
    false_if_unmatched = _verified(truth, ranked)
    false_if_unmatched[grouped.detections] = False
    taken = singles + claim(grouped, truth.difficult)
    return _verdict(truth, ranked, taken, ~truth.difficult, false_if_unmatched)


@dataclass(frozen=True)
class Protocol:
    match: Callable[[Annotations, Predictions, float], Matches]
    figures: dict[str, NDArray[np.float64] | None]  # the recalls at which each is read; None for all of them


PROTOCOLS = {
    "voc": Protocol(match_voc, {"voc07/mAP": ELEVEN_RECALLS, "voc12/mAP": None}),
    "open_images": Protocol(match_open_images, {"open_images/mAP": None}),
    "imagenet": Protocol(match_imagenet, {"imagenet/mAP": None}),
}


def protocol_metrics(truth: Annotations, predictions: Predictions, name: str, iou: float) -> dict[str, float]:
    protocol = PROTOCOLS[name]
    outcomes = protocol.match(truth, predictions.ranked(truth), iou).outcomes(len(truth.classes))
    values = {figure: outcomes.mean_ap(recalls) for figure, recalls in protocol.figures.items()}
    return {figure: value for figure, value in values.items() if value is not None}


def _with_ancestors(truth: Annotations) -> Annotations:
    """Each object again under every class above its own, unless the labels already have that copy."""
    if truth.ancestors is None:
        return truth
    copied, above = _relatives(truth.labels, truth.ancestors)
    rows = np.concatenate([np.arange(len(truth.labels)), copied])
    images, labels = truth.image_of_each_object()[rows], np.concatenate([truth.labels, above])
    identities = np.column_stack([cells(truth, images, labels), truth.crowd[rows], truth.boxes[rows]])
    kept = np.union1d(np.arange(len(truth.labels)), np.unique(identities, axis=0, return_index=True)[1])
    kept = kept[np.argsort(rows[kept], kind="stable")]
    return replace(take_objects(truth, rows[kept]), labels=labels[kept])


def _verified(truth: Annotations, found: Predictions) -> NDArray[np.bool_]:
    """Whether someone checked each detection's image for its class.

    With no image-level labels every class counts everywhere, since ignoring all that has no box would
    forgive most false positives.
    """
    if truth.verified is None:
        _warn_of_no_image_labels()
        return np.ones(len(found), bool)
    images, labels, present = truth.verified.T
    known = [cells(truth, images, labels), cells(truth, truth.image_of_each_object(), truth.labels)]
    if truth.ancestors is not None:
        descendants: list[list[int]] = [[] for _ in truth.ancestors]
        for label, ancestors in enumerate(truth.ancestors):
            for ancestor in ancestors:
                descendants[ancestor].append(label)
        for family, chosen in (truth.ancestors, present == 1), (descendants, present == 0):
            rows, relatives = _relatives(labels[chosen], family)
            known.append(cells(truth, images[chosen][rows], relatives))
    return np.isin(cells(truth, found.images, found.labels), np.concatenate(known))


@cache  # once, and not at every validation
def _warn_of_no_image_labels() -> None:
    log.warning(
        "This split has no image-level labels, so open_images/mAP takes every class as verified in every "
        "image and may be lower than the challenge's figure; add their CSV file to score it exactly."
    )


def _relatives(
    labels: NDArray[np.int32], family: Sequence[Sequence[int]]
) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Every member of each label's family, beside that label's position."""
    counts = np.array([len(members) for members in family])
    members = np.array([member for members in family for member in members], np.int32)
    starts = counts.cumsum() - counts
    return np.repeat(np.arange(len(labels)), counts[labels]), members[spans(starts[labels], counts[labels])]


def _within(areas: NDArray[np.float64], size: str) -> NDArray[np.bool_]:
    return (SIZES[size][0] <= areas) & (areas <= SIZES[size][1])


def pairs_by_class(truth: Annotations, found: Predictions, crowd: NDArray[np.bool_], iou: float) -> Pairs:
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
