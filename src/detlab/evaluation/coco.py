"""COCO's precision and recall tables, from hotcoco or pycocotools.

Both get images, classes and objects renumbered, because they take id 0 to mean "unmatched" and lose objects
that share an id. Their own summaries go unused: pycocotools' headline figure is -1 unless the cap is 100.
"""

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.evaluation.predictions import Predictions, finite, places_by_id, run_lengths, to_xywh

IOUS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
SIZES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}

# COCO ignores an object outside the size range, and a detection on it, under the ordinary overlap rule.
# That is just what "difficult" means, whereas `iscrowd` would excuse any detection inside the object.
_OUTSIDE_EVERY_SIZE = -1.0


@dataclass(frozen=True)
class Tables:
    """NaN marks a class that has no objects of that size."""

    precision: NDArray[np.float64]  # [IOUS, RECALLS, classes, SIZES] at the largest cap
    recall: NDArray[np.float64]  # [IOUS, classes, SIZES, caps]


@dataclass(frozen=True)
class _Columns:
    """Objects or detections, as both libraries want them."""

    image_id: NDArray[Any]
    category_id: NDArray[Any]
    bbox: NDArray[np.float64]
    area: NDArray[Any]
    iscrowd: NDArray[np.bool_]
    score: NDArray[np.float64] | None = None
    segmentation: list[Any] | None = None

    def records(self) -> list[dict[str, Any]]:
        lists = {
            name: column if isinstance(column, list) else column.tolist()
            for name, column in vars(self).items()
            if column is not None
        }
        rows = zip(*lists.values(), strict=True)
        return [dict(zip(lists, row, strict=True), id=number) for number, row in enumerate(rows, 1)]


def scored_areas(truth: Annotations) -> NDArray[np.float64]:
    """Each object's area, as the size ranges see it."""
    return np.where(truth.difficult, _OUTSIDE_EVERY_SIZE, finite(truth.areas).clip(0))


def coco_tables(
    truth: Annotations, predictions: Predictions, caps: list[int], backend: str, *, masks: bool
) -> Tables:
    """Score boxes, or else masks, keeping each of `caps` detections per image and class."""
    ids = places_by_id(truth)
    true_boxes, boxes = to_xywh(truth.boxes), to_xywh(predictions.boxes)
    true_ids, areas = ids[truth.image_of_each_object()], boxes[:, 2] * boxes[:, 3]
    objects = _Columns(true_ids, truth.labels, true_boxes, scored_areas(truth), truth.crowd)
    no_crowds = np.zeros(len(predictions), bool)
    found = _Columns(ids[predictions.images], predictions.labels, boxes, areas, no_crowds, predictions.scores)
    if masks:
        assert predictions.masks is not None
        objects = _with_true_masks(objects, truth)
        outlines = run_lengths(predictions.masks, truth.sizes[predictions.images])
        # A mask's size is its own area, as for a result that has no box.
        found = replace(found, segmentation=outlines, area=hotcoco.mask.area(outlines).astype(np.float64))

    frame = {
        "images": [
            {"id": n, "height": h, "width": w} for n, h, w in np.column_stack([ids, truth.sizes]).tolist()
        ],
        "categories": [{"id": label, "name": str(label)} for label in range(len(truth.classes))],
    }
    tables = BACKENDS[backend](frame, objects, found, "segm" if masks else "bbox", caps)
    # Both divide by the count plus 2e-16, which would leave a perfect detector just short of 1.
    precision, recall = tables["precision"][..., -1].round(14), tables["recall"]
    return Tables(np.where(precision < 0, np.nan, precision), np.where(recall < 0, np.nan, recall))


def _with_true_masks(objects: _Columns, truth: Annotations) -> _Columns:
    """An object that has only a box is neither a miss nor a false positive for masks."""
    assert truth.masks is not None
    outlines, areas = [], objects.area.copy()
    for row, (height, width) in enumerate(truth.sizes[truth.image_of_each_object()].tolist()):
        counts = truth.masks.rle(row, height, width)
        if counts is None:
            counts = hotcoco.mask.fr_bbox(objects.bbox[row].tolist(), height, width)["counts"]
            areas[row] = _OUTSIDE_EVERY_SIZE
        outlines.append({"size": [height, width], "counts": counts.decode()})
    try:
        hotcoco.mask.area(outlines)  # the evaluators would take damaged counts for a mask that nothing fits
    except ValueError as error:
        raise DetlabError(f"A labelled mask is damaged ({error}); export the labels again.") from None
    return replace(objects, segmentation=outlines, area=areas)


def _hotcoco(frame: dict[str, Any], objects: _Columns, found: _Columns, kind: str, caps: list[int]) -> Any:
    labelled = hotcoco.COCO.from_arrays(
        frame["images"],
        frame["categories"],
        objects.image_id,
        objects.category_id,
        objects.bbox,
        area=objects.area,
        iscrowd=objects.iscrowd,
        segmentation=objects.segmentation,
    )
    assert found.score is not None
    rows = np.column_stack([found.image_id, found.bbox, found.score, found.category_id])
    results = labelled.load_res(rows, segmentation=found.segmentation)
    if found.segmentation:
        results.update_anns(ids=np.arange(1, len(rows) + 1), area=found.area)
    return _accumulate(hotcoco.COCOeval(labelled, results, kind), caps)


def _pycocotools(
    frame: dict[str, Any], objects: _Columns, found: _Columns, kind: str, caps: list[int]
) -> Any:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        labelled, results = COCO(), COCO()
        for dataset, columns in (labelled, objects), (results, found):
            dataset.dataset = frame | {"annotations": columns.records()}
            dataset.createIndex()
        return _accumulate(COCOeval(labelled, results, kind), caps)


def _accumulate(evaluator: Any, caps: list[int]) -> Any:
    evaluator.params.maxDets = caps
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval


BACKENDS: dict[str, Callable[..., Any]] = {"hotcoco": _hotcoco, "pycocotools": _pycocotools}
