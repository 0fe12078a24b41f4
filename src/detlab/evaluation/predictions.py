"""A detector's output on one split, and COCO's result format, in which it is kept."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations, Id, Packed
from detlab.errors import DetlabError
from detlab.files import atomic_write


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

    def take(self, rows: NDArray[Any]) -> "Predictions":
        """These rows, without masks."""
        return Predictions(self.images[rows], self.boxes[rows], self.scores[rows], self.labels[rows])

    def ranked(self) -> "Predictions":
        """Best first. As in COCO, equal scores go by image and then keep their order."""
        return self.take(np.lexsort((self.images, -self.scores)))


def to_xywh(boxes: NDArray[np.float64]) -> NDArray[np.float64]:
    corners = np.asarray(boxes, np.float64)
    # (x + w) - x is not quite w in floating point, which would move a box that lies exactly on a size or
    # IoU threshold to its other side. Rounding restores the width that the file gave.
    return np.hstack([corners[:, :2], (corners[:, 2:] - corners[:, :2]).round(9)])


def run_lengths(masks: Packed, sizes: NDArray[np.int32]) -> list[Any]:
    """The masks as COCO's libraries take them; `sizes` is [N, 2]."""
    return [{"size": size, "counts": masks[row].decode()} for row, size in enumerate(sizes.tolist())]


class _Mask(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: str | list[int]


class _Result(msgspec.Struct, gc=False, omit_defaults=True, kw_only=True):
    image_id: Id
    category_id: Id | None = None
    bbox: list[float] | None = None
    score: float
    segmentation: _Mask | list[list[float]] | None = None


def write_predictions(path: Path, predictions: Predictions, truth: Annotations) -> None:
    """Write COCO's result format, with the ids that the dataset's own files use."""
    columns = predictions.images, predictions.labels, to_xywh(predictions.boxes), predictions.scores
    results = [
        _Result(image_id=truth.image_ids[image], category_id=truth.classes.ids[label], bbox=box, score=score)
        for image, label, box, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    if predictions.masks is not None:
        masks = run_lengths(predictions.masks, truth.sizes[predictions.images])
        for result, mask in zip(results, masks, strict=True):
            result.segmentation = mask
    with atomic_write(path) as file:
        file.write(msgspec.json.encode(results))


def read_predictions(path: Path, truth: Annotations, *, proposals: bool = False) -> Predictions:
    """Read COCO's result format. A result with a mask and no box gets the mask's tight box.

    `proposals` have no class, so whatever the file gives as one goes unread.
    """
    results = _decode(path)
    images = _rows_of([result.image_id for result in results], truth.image_ids, (), "image_id", path)
    categories = [truth.classes.ids[0] if proposals else result.category_id for result in results]
    labels = _rows_of(categories, truth.classes.ids, truth.classes.names, "category_id", path)
    masks = None
    if any(result.segmentation for result in results):
        masks = Packed.of(_complete_masks(results, truth.sizes[images], path))

    boxes = [result.bbox or () for result in results]
    _require(np.fromiter(map(len, boxes), int) == 4, "needs a bbox of x, y, width and height", path)
    corners = np.fromiter(chain.from_iterable(boxes), np.float64).reshape(-1, 4)
    scores = np.array([result.score for result in results], np.float64)
    _require(np.isfinite(corners).all(1) & np.isfinite(scores), "has a number that is not finite", path)
    corners[:, 2:] += corners[:, :2]
    return Predictions(images, corners, scores, labels.astype(np.int32), masks)


def _decode(path: Path) -> list[_Result]:
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        return msgspec.json.decode(content, type=list[_Result], strict=False)
    except OSError as error:
        raise DetlabError(f"Cannot read {path} ({error.strerror}); check the path.") from None
    except (ValueError, RecursionError) as error:
        raise DetlabError(
            f"{path} is not in COCO's result format ({error}); "
            "give a UTF-8 JSON list of objects with image_id, category_id, bbox and score."
        ) from None


def _require(valid: NDArray[np.bool_], problem: str, path: Path) -> None:
    if not valid.all():
        raise DetlabError(f"{path}: detection {valid.argmin() + 1} {problem}; correct or remove it.")


def _rows_of(
    given: list[Any], ids: Sequence[Id], names: Sequence[str], field: str, path: Path
) -> NDArray[np.int64]:
    """Look ids up as written, or else as text (7 and "7" agree, 7 and "007" don't), or else as names."""
    exact = {value: row for row, value in enumerate(ids)}
    as_text = {str(value): row for known in (names, ids) for row, value in enumerate(known)}
    rows = {value: exact.get(value, as_text.get(str(value), -1)) for value in dict.fromkeys(given)}
    if None in rows:
        raise DetlabError(
            f"{path}: detection {given.index(None) + 1} has no {field}; add it, or set proposals=true."
        )
    if unknown := [value for value, row in rows.items() if row < 0]:
        others = f" (nor are {len(unknown) - 1} more)" if len(unknown) > 1 else ""
        raise DetlabError(
            f"{path}: {field} {unknown[0]!r} is not in this split of the data{others}; choose the data that "
            f"the predictions were made on, or write its own ids, such as {', '.join(map(repr, ids[:3]))}."
        )
    return np.fromiter(map(rows.__getitem__, given), np.int64, len(given))


def _complete_masks(results: list[_Result], sizes: NDArray[np.int32], path: Path) -> list[bytes]:
    """Every result's compressed counts. Results without a box are given one."""
    from hotcoco import mask as rle

    masks = []
    for number, (result, (height, width)) in enumerate(zip(results, sizes.tolist(), strict=True), 1):
        given = result.segmentation
        try:
            if not given:
                raise ValueError("there is none, though other detections have one")
            if isinstance(given, list):
                mask = rle.merge([rle.fr_poly(polygon, height, width) for polygon in given])
            elif given.size != (height, width):
                raise ValueError(f"its size is {list(given.size)}")
            else:
                mask = rle.merge([{"size": [height, width], "counts": given.counts}])
        except ValueError as error:
            raise DetlabError(
                f"{path}: the segmentation of detection {number} is not valid ({error}); "
                f"give polygons, or run lengths at its image's size of [{height}, {width}]."
            ) from None
        result.bbox = result.bbox or rle.to_bbox(mask).tolist()
        masks.append(mask["counts"])
    return masks
