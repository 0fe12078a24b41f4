"""Pairing detections with objects, for a whole split at once. Every protocol is a use of this.

Detections are ranked, so a lower index is a better score.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.evaluation.predictions import finite, to_xywh

NOBODY = -1
_PAIRS_AT_ONCE = 200_000  # bounds memory in crowded images


@dataclass(frozen=True)
class Pairs:
    """Detections and objects that overlap. A detection's pairs are adjacent, the one it prefers first."""

    detections: NDArray[np.int64]
    objects: NDArray[np.int64]
    overlaps: NDArray[np.float64]

    def __getitem__(self, rows: NDArray[Any]) -> Pairs:
        return Pairs(self.detections[rows], self.objects[rows], self.overlaps[rows])

    def __add__(self, other: Pairs) -> Pairs:
        return Pairs(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def sorted_by(self, *keys: NDArray[Any]) -> Pairs:
        """Order each detection's pairs by the first key, rising, and break ties by the next."""
        return self[np.lexsort((*reversed(keys), self.detections))]

    def favourites(self) -> Pairs:
        return self[np.diff(self.detections, prepend=NOBODY) != 0]

    def object_of_each(self, count: int) -> NDArray[np.int64]:
        """The favourite object of each of `count` detections, or NOBODY."""
        favourites = self.favourites()
        objects = np.full(count, NOBODY)
        objects[favourites.detections] = favourites.objects
        return objects


def find_pairs(
    boxes: NDArray[np.float64],
    groups: NDArray[np.int64],
    true_boxes: NDArray[np.float64],
    true_groups: NDArray[np.int64],
    crowd: NDArray[np.bool_],
    at_least: float,
) -> Pairs:
    """Pairs within a group that overlap by `at_least`: best overlap first, and then the earliest object."""
    boxes, true_boxes = finite(boxes), finite(true_boxes)
    # Complex numbers sort by their real part first, so one search finds the stretch of a detection's group
    # that it can reach from left to right. Crowded images then cost far less than all their pairs.
    order = np.lexsort((true_boxes[:, 0], true_groups))
    lefts = (true_groups + 1j * true_boxes[:, 0])[order]
    rights = np.maximum.accumulate((true_groups + 1j * true_boxes[:, 2])[order])
    present = np.flatnonzero(np.isin(groups, true_groups))
    present = present[np.argsort(groups[present], kind="stable")]  # searching in order is much quicker
    firsts = np.searchsorted(rights, groups[present] + 1j * boxes[present, 0])
    counts = np.maximum(np.searchsorted(lefts, groups[present] + 1j * boxes[present, 2]) - firsts, 0)

    cuts = np.searchsorted(counts.cumsum(), np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))
    parts = []
    for start, stop in pairwise([0, *cuts, len(counts)]):
        detections = np.repeat(present[start:stop], counts[start:stop])
        objects = order[spans(firsts[start:stop], counts[start:stop])]
        overlaps = overlap(boxes[detections], true_boxes[objects], crowd[objects])
        kept = overlaps >= at_least
        parts.append((detections[kept], objects[kept], overlaps[kept]))
    pairs = Pairs(*map(np.concatenate, zip(*parts, strict=True)))
    return pairs.sorted_by(-pairs.overlaps, pairs.objects)


def claim(pairs: Pairs, shared: NDArray[np.bool_]) -> Pairs:
    """Let each detection in turn take its favourite free object. `shared` objects always stay free.

    All detections ask at once, and one that is outranked asks for its next choice (Gale and Shapley). Since
    every object prefers the better score, this ends as taking turns would.
    """
    holders = np.full(len(shared), np.iinfo(np.int64).max)
    while True:
        wanted = pairs.favourites()
        np.minimum.at(holders, wanted.objects, wanted.detections)
        outranked = (holders[pairs.objects] < pairs.detections) & ~shared[pairs.objects]
        if not outranked.any():
            return wanted
        pairs = pairs[~outranked]


def spans(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """The concatenation of range(start, start + length)."""
    return np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)


def place_in_group(groups: NDArray[Any]) -> NDArray[np.int64]:
    """For each item, how many earlier ones are in its group."""
    order = np.argsort(groups, kind="stable")
    counts = np.unique_counts(groups[order]).counts
    places = np.empty(len(groups), np.int64)
    places[order] = spans(np.zeros_like(counts), counts)
    return places


def overlap(
    a: NDArray[np.float64], b: NDArray[np.float64], crowd: NDArray[np.bool_] | bool
) -> NDArray[np.float64]:
    """IoU, row by row; or where `b` is a crowd, the share of `a` that lies inside it."""
    width = np.minimum(a[:, 2], b[:, 2]) - np.maximum(a[:, 0], b[:, 0])
    height = np.minimum(a[:, 3], b[:, 3]) - np.maximum(a[:, 1], b[:, 1])
    inside = width.clip(0) * height.clip(0)
    own = box_areas(a)
    whole = np.where(crowd, own, own + box_areas(b) - inside)
    return np.divide(inside, whole, out=np.zeros_like(inside), where=inside > 0)


def box_areas(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    sides = to_xywh(boxes)
    return sides[:, 2] * sides[:, 3]
