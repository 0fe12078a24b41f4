"""From ranked hits and false positives to average precision and score thresholds."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The VOC devkit's 0:0.1:1. Adding tenths up gives 0.30000000000000004, which a recall of 3/10 would miss.
ELEVEN_RECALLS = np.arange(11) / 10


@dataclass(frozen=True)
class Outcomes:
    """The detections that count, best first, and the number of objects to find in each class."""

    labels: NDArray[np.int32]
    scores: NDArray[np.float64]
    hits: NDArray[np.bool_]
    objects: NDArray[np.int64]

    def by_class(self) -> Iterator[tuple[int, NDArray[np.int64]]]:
        """Each class that has objects, with the rows of its detections."""
        order = np.argsort(self.labels, kind="stable")
        bounds = np.searchsorted(self.labels[order], np.arange(len(self.objects) + 1))
        for label in np.flatnonzero(self.objects).tolist():
            yield label, order[bounds[label] : bounds[label + 1]]

    def mean_ap(self, recalls: NDArray[np.float64] | None = None) -> float | None:
        values = []
        for label, rows in self.by_class():
            seen = np.flatnonzero(self.hits[rows]) + 1
            values.append(average_precision(np.arange(len(seen)) + 1, seen, self.objects[label], recalls))
        return float(np.mean(values)) if values else None


@dataclass(frozen=True)
class OperatingPoint:
    """What keeping the detections that score `threshold` or more gives."""

    threshold: float
    precision: float
    recall: float
    f1: float


def average_precision(
    found: NDArray[Any], seen: NDArray[Any], objects: Any, recalls: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """The mean of the precision envelope at `recalls`, or without them the exact area under it.

    Along their last axis, `found` and `seen` count the hits and the detections up to each hit.
    """
    precision = found / np.maximum(seen, 1)
    envelope = np.maximum.accumulate(precision[..., ::-1], axis=-1)[..., ::-1]
    # Whole steps, divided last, so that a perfect detector gets exactly 1.
    reached = found if recalls is None else np.searchsorted(recalls, found / objects, side="right")
    steps = np.diff(reached, prepend=0)
    return (envelope * steps).sum(-1) / (objects if recalls is None else len(recalls))


def best_f1(scores: NDArray[np.float64], hits: NDArray[np.bool_], objects: Any) -> OperatingPoint | None:
    """The threshold with the best F1, or None if no threshold finds anything."""
    if not hits.any():
        return None
    # A threshold cannot part equal scores.
    kept = np.flatnonzero(np.diff(scores, append=-np.inf)) + 1
    found = hits.cumsum()[kept - 1]
    f1 = 2 * found / (kept + objects)
    best = f1.argmax()
    figures = scores[kept[best] - 1], found[best] / kept[best], found[best] / objects, f1[best]
    return OperatingPoint(*map(float, figures))


def operating_points(outcomes: Outcomes) -> dict[int, OperatingPoint]:
    """The best F1 of each class of which something was found."""
    points = {
        label: best_f1(outcomes.scores[rows], outcomes.hits[rows], outcomes.objects[label])
        for label, rows in outcomes.by_class()
    }
    return {label: point for label, point in points.items() if point}


def confident_from(outcomes: Outcomes) -> NDArray[np.float64]:
    """For each class, the score from which a detection is worth showing: that of its best F1.

    A class of which nothing was found has none. It takes the score that keeps as many detections as there
    are objects in all, so that a barely trained model still shows its guesses.
    """
    guesses = outcomes.scores[: max(outcomes.objects.sum(), 1)]
    thresholds = np.full(len(outcomes.objects), guesses[-1] if len(guesses) else np.inf)
    for label, point in operating_points(outcomes).items():
        thresholds[label] = point.threshold
    return thresholds
