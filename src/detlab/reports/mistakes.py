"""The evaluation report's pictures. Boxes are laid over them as SVG, so names in any script stay text."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from detlab.data.drawing import Rectangle, place_tag, read_scaled
from detlab.data.table import Annotations
from detlab.errors import DetlabError
from detlab.evaluation.diagnosis import Diagnosis
from detlab.evaluation.matching import place_in_group
from detlab.evaluation.predictions import finite
from detlab.reports.pages import image_uri

_PICTURES = 12
_SIDE = 640
_BOXES = 300  # of one kind in one picture
_NAMED = ("missed", "false", "suspect")  # the others show their names when pointed at


@dataclass(frozen=True)
class Box:
    kind: str  # its style: one of _NAMED, or hit or label
    text: str
    corners: list[float]


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    width: int
    height: int
    uri: str | None
    boxes: list[Box]
    font_size: float
    tags: list[tuple[Box, Rectangle]]


def worst_images(truth: Annotations, diagnosis: Diagnosis) -> list[Picture]:
    """The images with the most misses and confident false positives."""
    matches, pictures = diagnosis.matches, []
    for row in np.argsort(-diagnosis.mistakes, kind="stable")[:_PICTURES].tolist():
        if not diagnosis.mistakes[row]:
            break
        here = diagnosis.confident & (matches.detections.images == row)
        hits, false = np.flatnonzero(here & matches.hits), np.flatnonzero(here & ~matches.hits)
        missed = truth.offsets[row] + np.flatnonzero(diagnosis.missed[truth.objects_of(row)])
        boxes = [
            *_detected(truth, diagnosis, hits, "hit"),
            *_labelled(truth, missed, "missed"),
            *_detected(truth, diagnosis, false, "false"),
        ]
        caption = f"{len(hits)} found, {len(missed)} missed, {len(false)} false"
        pictures.append(_picture(truth, row, boxes, caption))
    return pictures


def suspected_labels(truth: Annotations, diagnosis: Diagnosis) -> list[Picture]:
    """The images with the surest detections where nothing is labelled."""
    images, pictures = diagnosis.matches.detections.images[diagnosis.suspects], []
    for row in images[place_in_group(images) == 0][:_PICTURES].tolist():
        here = diagnosis.suspects[images == row]
        labels = _labelled(truth, np.arange(truth.offsets[row], truth.offsets[row + 1]), "label")
        suspects = _detected(truth, diagnosis, here, "suspect")
        caption = suspects[0].text + (f" and {len(here) - 1} more" if len(here) > 1 else "")
        pictures.append(_picture(truth, row, labels + suspects, caption))
    return pictures


def _detected(truth: Annotations, diagnosis: Diagnosis, rows: NDArray[np.int64], kind: str) -> list[Box]:
    found, names = diagnosis.matches.detections, truth.classes.names
    return [
        _box(kind, f"{names[found.labels[row]]} {found.scores[row]:.2f}", found.boxes[row])
        for row in rows[:_BOXES]
    ]


def _labelled(truth: Annotations, rows: NDArray[np.int64], kind: str) -> list[Box]:
    return [_box(kind, truth.classes.names[truth.labels[row]], truth.boxes[row]) for row in rows[:_BOXES]]


def _box(kind: str, text: str, corners: NDArray[np.float64]) -> Box:
    ordered = np.sort(finite(corners).reshape(2, 2), axis=0)
    return Box(kind, text, ordered.clip(0, 2**31).round(1).ravel().tolist())


def _picture(truth: Annotations, row: int, boxes: list[Box], caption: str) -> Picture:
    uri = None
    with suppress(DetlabError):  # scoring needs no images, so neither does its report
        uri = image_uri(Image.fromarray(read_scaled(truth, row, _SIDE)[0]))
    height, width = truth.sizes[row].tolist()
    font_size = max(width / 4, height / 3) / 8  # the same on the page for any image in a 4:3 frame
    taken: list[Rectangle] = []
    tags = []
    for box in boxes:
        room = 0.65 * font_size * len(box.text), 1.25 * font_size
        if box.kind in _NAMED and (tag := place_tag(box.corners, *room, width, taken)):
            tags.append((box, tag))
    # Only the file's own name: a report gets passed on, and the folders are nobody else's business.
    return Picture(PurePath(truth.images.name(row)).name, caption, width, height, uri, boxes, font_size, tags)
