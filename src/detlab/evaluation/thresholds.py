"""The score thresholds that validation finds for each class, which a checkpoint keeps for prediction."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations
from detlab.evaluation.curves import confident_from
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.protocols import CocoMatcher

STEPS = 100  # of recall


def find_thresholds(truth: Annotations, predictions: Predictions, max_dets: int) -> dict[str, Any]:
    """At IoU 0.5, by class: that of the best F1, and those for recalls of 0.01, 0.02 ... as far as it gets."""
    names = truth.classes.names
    outcomes = CocoMatcher(truth, predictions, max_dets=max_dets).match().outcomes(len(names))
    by_recall: dict[str, list[float]] = {name: [] for name in names}
    best = confident_from(outcomes).clip(max=1)
    for label, rows in outcomes.by_class():
        scores = outcomes.scores[rows]
        hits = scores[outcomes.hits[rows]]
        needed = -(-np.arange(1, STEPS + 1) * outcomes.objects[label] // STEPS)
        by_recall[names[label]] = _halfway_down(scores, hits[needed[needed <= len(hits)] - 1]).tolist()
        if len(hits):
            best[label] = _halfway_down(scores, best[label])
    return {"best_f1": dict(zip(names, best.tolist(), strict=True)), "by_recall": by_recall}


def _halfway_down(ranked: NDArray[np.float64], kept: Any) -> Any:
    """From each `kept` score to the next lower one. That keeps the same detections, with room for new images'."""
    return (kept + np.pad(ranked, (0, 1))[np.searchsorted(-ranked, -kept, side="right")]) / 2


def for_recall(stored: dict[str, Any], recall: float) -> tuple[dict[str, float], list[str]]:
    """Each class's threshold, and the classes that fall short: those get the one of their highest recall, if any."""
    step = max(1, math.ceil(round(recall * STEPS, 6)))
    reaching = {name: own[:step][-1] for name, own in stored["by_recall"].items() if own}
    return reaching, [name for name, own in stored["by_recall"].items() if len(own) < step]
