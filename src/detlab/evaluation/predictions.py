"""A detector's output on one split, and COCO's result format, in which it is kept."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import Any

import hotcoco
import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from detlab.data.masks import NO_MASK, rle_of
from detlab.data.masks import compress as compress_runs
from detlab.data.table import Annotations, Id, Packed
from detlab.data.text import read_json
from detlab.errors import DetlabError
from detlab.files import atomic_write

log = logging.getLogger(__name__)

_ABSENT = msgspec.Raw()
_RESULTS_AT_ONCE = 100_000  # as objects, when writing; proposals run to millions


@dataclass(frozen=True)
class Predictions:
    """N detections, in any order."""

    images: NDArray[np.int64]  # [N] rows of the annotation table
    boxes: NDArray[np.float64]  # [N, 4] x1, y1, x2, y2 in the original image's pixels
    scores: NDArray[np.float64]  # [N]
    labels: NDArray[np.int32]  # [N]
    masks: Packed | None = None  # COCO's compressed run-length counts, at the original image's size

    def __len__(self) -> int:
        return len(self.scores)

    def is_finite(self) -> NDArray[np.bool_]:
        return np.isfinite(self.boxes).all(1) & np.isfinite(self.scores)

    def take(self, rows: NDArray[Any]) -> Predictions:
        """These rows, without masks."""
        return Predictions(self.images[rows], self.boxes[rows], self.scores[rows], self.labels[rows])

    def ranked(self, truth: Annotations) -> Predictions:
        """Best first. Equal scores go by image id, and then keep their order."""
        return self.take(np.lexsort((places_by_id(truth)[self.images], -self.scores)))


def places_by_id(truth: Annotations) -> NDArray[np.int64]:
    """Where each image comes when sorted by id, which is how pycocotools orders equal scores."""
    keys = [(isinstance(image_id, str), image_id) for image_id in truth.image_ids]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))


def finite(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Labels come unrepaired. A broken one must stay an object to miss, without spoiling the arithmetic."""
    return np.nan_to_num(np.asarray(values, np.float64), posinf=0, neginf=0)


def to_xywh(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    corners = finite(boxes)
    # (x + w) - x is not quite w in floating point, which would move a box that lies exactly on a size or
    # IoU threshold to its other side. Rounding restores the width that the file gave.
    return np.hstack([corners[:, :2], (corners[:, 2:] - corners[:, :2]).round(9)])


def run_lengths(masks: Packed, sizes: NDArray[np.int32]) -> list[Any]:
    """The masks as COCO's libraries take them; `sizes` is [N, 2]."""
    return [{"size": size, "counts": masks[row].decode()} for row, size in enumerate(sizes.tolist())]


class _Result(msgspec.Struct, gc=False, omit_defaults=True, kw_only=True):
    image_id: Id
    category_id: Id | None = None
    bbox: list[float] | None = None
    score: float
    segmentation: msgspec.Raw = _ABSENT


def write_predictions(
    path: Path, predictions: Predictions, truth: Annotations, proposals: bool = False
) -> None:
    """Write COCO's result format, with the ids that the dataset's own files use. `proposals` get no category."""
    categories = [None] if proposals else truth.classes.ids
    columns = predictions.images, predictions.labels, to_xywh(predictions.boxes), predictions.scores
    with atomic_write(path) as file:
        file.write(b"[")
        for start in range(0, len(predictions), _RESULTS_AT_ONCE):
            rows = zip(
                *(column[start : start + _RESULTS_AT_ONCE].tolist() for column in columns), strict=True
            )
            results = []
            for row, (image, label, box, score) in enumerate(rows, start):
                result = _Result(
                    image_id=truth.image_ids[image], category_id=categories[label], bbox=box, score=score
                )
                if predictions.masks is not None:
                    mask = {"size": truth.sizes[image].tolist(), "counts": predictions.masks[row].decode()}
                    result.segmentation = msgspec.Raw(msgspec.json.encode(mask))
                results.append(result)
            file.write(b"," * bool(start) + msgspec.json.encode(results)[1:-1])
        file.write(b"]")


def names_only_images_of(path: Path, truth: Annotations) -> bool:
    """Whether the file has detections, and all on these images."""
    results = _read_results(path)
    return bool(results) and bool(
        (_rows_of([each.image_id for each in results], truth.image_ids, ()) >= 0).all()
    )


def _read_results(path: Path) -> list[_Result]:
    return read_json(str(path), list[_Result], "a list of image_id, category_id, bbox and score")


def read_predictions(
    path: Path, truth: Annotations, *, proposals: bool = False, ignore_unknown: bool = False
) -> Predictions:
    """Read COCO's result format. A result with a mask and no box gets the mask's tight box.

    `proposals` have no class, so whatever the file gives as one goes unread. `ignore_unknown` leaves out
    detections of images and classes that `truth` lacks, as when it is a part of the data.
    """
    results = _read_results(path)
    categories = [truth.classes.ids[0] if proposals else result.category_id for result in results]
    _require(
        [each is not None for each in categories], path, "has no category_id; add it, or set proposals=true"
    )
    images = _rows_of([result.image_id for result in results], truth.image_ids, ())
    labels = _rows_of(categories, truth.classes.ids, truth.classes.names).astype(np.int32)
    known = (images >= 0) & (labels >= 0)
    if not known.all():
        problem = _describe_unknown(results[known.argmin()], truth, image_known=images[known.argmin()] >= 0)
        if not (ignore_unknown and known.any()):
            remedy = ", or set ignore_unknown=true" if known.any() else ""
            raise DetlabError(f"{path}: {problem}; use its ids, choose another split with data.val{remedy}.")
        log.warning(f"{path}: {(~known).sum()} of {len(known)} detections are left out; for one, {problem}.")

    numbers, masks = np.flatnonzero(known), None
    if any(result.segmentation and bytes(result.segmentation) not in NO_MASK for result in results):
        _require([bool(each.segmentation) for each in results], path, "has no mask, though others do; add it")
        sizes = truth.sizes[images].tolist()
        masks = Packed.of(_read_mask(results[row], sizes[row], row, path) for row in numbers.tolist())

    results = list(compress(results, known.tolist()))
    boxes = [result.bbox or () for result in results]
    complete = np.fromiter(map(len, boxes), int) == 4
    _require(complete, path, "needs a bbox of x, y, width and height; correct it", numbers)
    corners = np.fromiter(chain.from_iterable(boxes), np.float64).reshape(-1, 4)
    corners[:, 2:] += corners[:, :2]
    scores = np.array([result.score for result in results], np.float64)
    predictions = Predictions(images[known], corners, scores, labels[known], masks)
    _require(predictions.is_finite(), path, "has a number that is not finite; correct it", numbers)
    return predictions


def _require(valid: ArrayLike, path: Path, problem: str, rows: NDArray[np.int64] | None = None) -> None:
    """`rows` are where in the file the detections stand, if some were left out."""
    if len(invalid := np.flatnonzero(~np.asarray(valid, bool))):
        raise DetlabError(
            f"{path}: detection {(invalid if rows is None else rows[invalid])[0] + 1} {problem}."
        )


def _rows_of(given: list[Any], ids: Sequence[Id], names: Sequence[str]) -> NDArray[np.int64]:
    """Look ids up as written, or else as text (7 and "7" agree, 7 and "007" don't), or else as names."""
    exact = {value: row for row, value in enumerate(ids)}
    as_text = {str(value): row for known in (names, ids) for row, value in enumerate(known)}
    rows = {value: exact.get(value, as_text.get(str(value), -1)) for value in set(given)}
    return np.fromiter(map(rows.__getitem__, given), np.int64, len(given))


def _describe_unknown(result: _Result, truth: Annotations, image_known: bool) -> str:
    field, ids = ("category_id", truth.classes.ids) if image_known else ("image_id", truth.image_ids)
    examples = ", ".join(map(repr, ids[:3])) + (", ..." if len(ids) > 3 else "")
    return f"the {field} {getattr(result, field)!r} is not in this split, which has {examples}"


def _read_mask(result: _Result, size: list[int], row: int, path: Path) -> bytes:
    """A result's compressed counts. If it has no box, it is given one."""
    height, width = size
    try:
        counts = rle_of(bytes(result.segmentation), height, width) or compress_runs(
            [height * width], height, width
        )
        box = hotcoco.mask.to_bbox({"size": size, "counts": counts})  # which also checks them
    except ValueError as error:
        raise DetlabError(
            f"{path}: the mask of detection {row + 1} is not valid ({error}); "
            "give polygons or run lengths at the original image's size."
        ) from None
    result.bbox = result.bbox or box.tolist()
    return counts
