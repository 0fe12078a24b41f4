"""A few validation images with a model's predictions, the same images in every run on the same data."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from detlab.data.drawing import captioned, contact_sheet, draw_boxes, read_scaled, tinted
from detlab.data.table import Annotations
from detlab.evaluation.curves import confident_from
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.protocols import CocoMatcher

_SIDE = 512
_PROPOSALS_SHOWN = 20


def sample_rows(truth: Annotations, count: int) -> list[int]:
    """Rows spread evenly over the images that have objects, and then over the others."""
    occupied = np.diff(truth.offsets) > 0
    rows: list[int] = []
    for group in np.flatnonzero(occupied), np.flatnonzero(~occupied):
        taken = min(count - len(rows), len(group))
        rows += [int(group[step * len(group) // taken]) for step in range(taken)]
    return rows


def draw_samples(truth: Annotations, predictions: Predictions, rows: Sequence[int]) -> list[Image.Image]:
    """For each row, its labels on the left and the confident predictions on the right, with masks if it has them."""
    names, masks = truth.classes.names, predictions.masks
    matches = CocoMatcher(truth, predictions, max_dets=len(predictions)).match()
    confident = predictions.scores >= confident_from(matches.outcomes(len(names)))[predictions.labels]
    pictures = []
    for row in rows:
        (pixels, scale), size = read_scaled(truth, row, _SIDE), truth.sizes[row].tolist()
        shown = np.flatnonzero(confident & (predictions.images == row))
        found, labelled = predictions.take(shown), pixels
        if masks is not None and truth.masks is not None:
            objects = range(*truth.offsets[row : row + 2])
            labelled = tinted(
                pixels, [truth.masks.rle(i, *size) for i in objects], truth.labels[objects], size
            )
        if masks is not None:
            pixels = tinted(pixels, [masks[i] for i in shown.tolist()], found.labels, size)
        right = draw_boxes(pixels, found.boxes * scale, found.labels, names, found.scores)
        pictures.append(_beside_labels(truth, row, labelled, scale, captioned(right, "Predictions")))
    return pictures


def draw_proposals(truth: Annotations, proposals: Predictions, rows: Sequence[int]) -> list[Image.Image]:
    """For each row, its labels on the left and its best proposals on the right."""
    ranked, pictures = proposals.ranked(truth), []
    for row in rows:
        pixels, scale = read_scaled(truth, row, _SIDE)
        best = ranked.boxes[ranked.images == row][:_PROPOSALS_SHOWN]
        right = draw_boxes(pixels, best * scale, np.arange(len(best)), [str(1 + n) for n in range(len(best))])
        pictures.append(_beside_labels(truth, row, pixels, scale, captioned(right, "Best proposals")))
    return pictures


def _beside_labels(
    truth: Annotations, row: int, pixels: NDArray[np.uint8], scale: float, right: Image.Image
) -> Image.Image:
    objects = truth.objects_of(row)
    left = draw_boxes(pixels, truth.boxes[objects] * scale, truth.labels[objects], truth.classes.names)
    return contact_sheet([captioned(left, "Labels"), right], columns=2)
