"""report.html: one model's scores on one split, and where it goes wrong."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from detlab.data.table import Annotations
from detlab.evaluation.coco import RECALLS
from detlab.evaluation.diagnosis import ERRORS, Diagnosis, diagnose
from detlab.evaluation.matching import NOBODY
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.proposals import BUDGETS
from detlab.evaluation.scores import Scores
from detlab.reports.charts import COLOURS, Chart, Series, line_chart
from detlab.reports.mistakes import suspected_labels, worst_images
from detlab.reports.pages import write_page

_CLASSES_IN_MATRIX = 30
_HEADLINES = ("mAP", "AP50", "AP75")


@dataclass(frozen=True)
class _Matrix:
    """The last row counts false positives and the last column misses."""

    names: list[str]
    counts: list[list[int]]
    shares: list[list[float]]  # of each row


def write_report(
    path: Path, truth: Annotations, predictions: Predictions, scores: Scores, title: str
) -> None:
    """Write the page. Images that can't be read are left blank under their boxes."""
    metrics = scores.metrics
    if scores.protocol == "proposals":
        _write_proposals_report(path, metrics, title)
        return
    diagnosis = diagnose(truth, predictions, scores.max_dets)
    write_page(
        path,
        "evaluation.html",
        title=title,
        truth=truth,
        detections=len(predictions),
        scores=scores,
        headlines={
            name: value for name, value in metrics.items() if name in _HEADLINES or name.endswith("mAP")
        },
        others={
            name: (value, metrics.get(f"mask/{name}")) for name, value in metrics.items() if "/" not in name
        },
        curves=_precision_chart(scores),
        errors=ERRORS,
        diagnosis=diagnosis,
        classes=_class_rows(truth, scores, diagnosis),
        matrix=_matrix(truth, diagnosis),
        worst=worst_images(truth, diagnosis),
        suspects=suspected_labels(truth, diagnosis),
    )


def _precision_chart(scores: Scores) -> Chart | None:
    if not scores.pr_curves:
        return None
    commonest = sorted(scores.pr_curves, key=lambda name: -scores.class_objects[name])[: len(COLOURS) - 1]
    series = [Series(name, RECALLS, scores.pr_curves[name]) for name in commonest]
    if len(series) > 1:
        series.insert(
            0, Series("mean of all classes", RECALLS, np.mean(list(scores.pr_curves.values()), axis=0))
        )
    return line_chart(series, "recall", "precision", y_reaches=1)


def _write_proposals_report(path: Path, metrics: dict[str, float], title: str) -> None:
    budgets = [budget for budget in BUDGETS if f"proposals/AR{budget}" in metrics]
    recalls = {
        name: [metrics[f"proposals/{key}{budget}"] for budget in budgets]
        for name, key in (("at IoU 0.5", "recall50_at_"), ("mean over IoU 0.5 to 0.95", "AR"))
    }
    series = [Series(name, budgets, values) for name, values in recalls.items()]
    chart = line_chart(series, "boxes per image", "recall", y_reaches=1)
    write_page(path, "proposals.html", title=title, budgets=budgets, recalls=recalls, chart=chart)


def _class_rows(truth: Annotations, scores: Scores, diagnosis: Diagnosis) -> list[dict[str, Any]]:
    """The classes that have objects, the weakest first."""
    ap50 = scores.per_class_ap50
    rows = [
        {
            "name": name,
            "objects": scores.class_objects[name],
            "ap": scores.per_class[name],
            "ap50": ap50[name],
            "curve": _outline(scores.pr_curves[name]),
            "best": diagnosis.best.get(label),
        }
        for label, name in enumerate(truth.classes.names)
        if name in scores.per_class
    ]
    return sorted(rows, key=lambda row: scores.per_class[str(row["name"])])


def _outline(curve: list[float]) -> str:
    """The area under a curve, in a square of side 100. Level stretches need only their ends."""
    heights = np.rint(100 - 100 * np.array([0, *curve, 0])).astype(int)
    turns = np.flatnonzero((heights[1:-1] != heights[:-2]) | (heights[1:-1] != heights[2:]))
    return " ".join(["0,100", *(f"{x},{heights[x + 1]}" for x in turns), "100,100"])


def _matrix(truth: Annotations, diagnosis: Diagnosis) -> _Matrix:
    """Where classes are too many to read, those most confused with others, and the rest as one."""
    true, detected, counts = diagnosis.confusion.T
    labels = np.setdiff1d(np.union1d(true, detected), [NOBODY])
    rest = []
    if len(labels) > _CLASSES_IN_MATRIX:
        # Misses and false positives only break ties.
        with_nothing = (true == NOBODY) | (detected == NOBODY)
        weights = counts * (true != detected) / np.where(with_nothing, counts.sum(), 1)
        trouble = np.zeros(len(truth.classes) + 1)
        np.add.at(trouble, [true, detected], [weights, weights])
        rest = [f"{len(labels) - _CLASSES_IN_MATRIX} others as one"]
        labels = np.sort(labels[np.argsort(-trouble[labels], kind="stable")[:_CLASSES_IN_MATRIX]])
    names = [truth.classes.names[label] for label in labels] + rest
    place = np.full(len(truth.classes) + 1, len(labels))
    place[labels], place[NOBODY] = np.arange(len(labels)), len(names)
    grid = np.zeros((len(names) + 1, len(names) + 1), np.int64)
    np.add.at(grid, (place[true], place[detected]), counts)
    return _Matrix(names, grid.tolist(), (grid / np.maximum(grid.sum(1, keepdims=True), 1)).round(2).tolist())
