"""Average recall of boxes that have no class, against their number (Hosang et al., 2015), as COCO has it."""

from dataclasses import replace

import numpy as np

from detlab.data.table import Annotations
from detlab.evaluation.coco import IOUS
from detlab.evaluation.matching import place_in_group
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.protocols import CocoMatcher

BUDGETS = (1, 10, 100, 300, 1000, 2000, 10_000)


def proposal_recall(truth: Annotations, predictions: Predictions, at_least: int = 1) -> dict[str, float]:
    """Recall with each image's best N boxes: the mean over COCO's thresholds, and at IoU 0.5.

    N runs up to the first budget that holds every box, and is `at_least` so many.
    """
    matcher = CocoMatcher(
        replace(truth, labels=np.zeros_like(truth.labels)),
        replace(predictions, labels=np.zeros_like(predictions.labels)),
        BUDGETS[-1],
    )
    by_iou = [matcher.match(iou) for iou in IOUS]
    if not (objects := by_iou[0].wanted.sum()):
        return {}
    # Better boxes choose first, so one matching serves every budget.
    places = place_in_group(matcher.detections.images)
    metrics = {}
    for budget in BUDGETS:
        recalls = [(places[matches.hits] < budget).sum() / objects for matches in by_iou]
        metrics[f"proposals/AR{budget}"] = float(np.mean(recalls))
        metrics[f"proposals/recall50_at_{budget}"] = float(recalls[0])
        if budget >= at_least and (places < budget).all():
            break
    return metrics
