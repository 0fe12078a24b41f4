"""A few validation images with a model's predictions, the same images in every run on the same data."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from detlab.data.drawing import captioned, contact_sheet, draw_boxes, read_scaled
from detlab.data.table import Annotations
from detlab.evaluation.curves import confident_from
from detlab.evaluation.predictions import Predictions
from detlab.evaluation.protocols import CocoMatcher

_SIDE = 512


def sample_rows(truth: Annotations, count: int) -> list[int]:
    """Rows spread evenly over the images that have objects, and then over the others."""
    occupied = np.diff(truth.offsets) > 0
    rows: list[int] = []
    for group in np.flatnonzero(occupied), np.flatnonzero(~occupied):
        taken = min(count - len(rows), len(group))
        rows += [int(group[step * len(group) // taken]) for step in range(taken)]
    return rows


def draw_samples(truth: Annotations, predictions: Predictions, rows: Sequence[int]) -> list[Image.Image]:
    """For each row, its labels on the left and the confident predictions on the right."""
    names = truth.classes.names
    matches = CocoMatcher(truth, predictions, max_dets=len(predictions)).match()
    ranked = matches.detections
    confident = ranked.take(ranked.scores >= confident_from(matches.outcomes(len(names)))[ranked.labels])
    pictures = []
    for row in rows:
        pixels, scale = read_scaled(truth, row, _SIDE)
        objects, found = truth.objects_of(row), confident.take(confident.images == row)
        left = draw_boxes(pixels, truth.boxes[objects] * scale, truth.labels[objects], names)
        right = draw_boxes(pixels, found.boxes * scale, found.labels, names, found.scores)
        pictures.append(
            contact_sheet([captioned(left, "Labels"), captioned(right, "Predictions")], columns=2)
        )
    return pictures
