"""Small tables and predictions, written out or drawn at random."""

from dataclasses import dataclass, replace

import numpy as np
from pycocotools import mask as rle

from detlab.data.table import Annotations, Classes, Packed
from detlab.evaluation.predictions import Predictions

HEIGHT, WIDTH = 240, 320


class GreyImages:
    def name(self, index):
        return f"{index}.jpg"

    def read(self, index, at_least=None):
        return np.full((HEIGHT, WIDTH, 3), 128, np.uint8)


@dataclass
class ListedMasks:
    counts: list

    def rle(self, index, height, width):
        return self.counts[index]


def table(objects, *, images=None, names=("cat", "dog", "bird"), crowd=(), difficult=(), **fields):
    """`objects` are rows of (image, label, x1, y1, x2, y2), sorted by image."""
    rows = np.array(objects, np.float64).reshape(-1, 6)
    images = images or int(rows[:, 0].max(initial=0)) + 1
    truth = Annotations(
        classes=Classes(tuple(names), tuple(range(1, len(names) + 1))),
        image_ids=tuple(range(100, 100 + images)),
        images=GreyImages(),
        sizes=np.tile(np.int32([HEIGHT, WIDTH]), (images, 1)),
        offsets=np.searchsorted(rows[:, 0], np.arange(images + 1)),
        boxes=rows[:, 2:],
        labels=rows[:, 1].astype(np.int32),
        areas=(rows[:, 4] - rows[:, 2]) * (rows[:, 5] - rows[:, 3]),
        crowd=np.isin(np.arange(len(rows)), crowd),
        difficult=np.isin(np.arange(len(rows)), difficult),
    )
    return replace(truth, **fields)


def found(detections):
    """`detections` are rows of (image, label, x1, y1, x2, y2, score)."""
    rows = np.array(detections, np.float64).reshape(-1, 7)
    return Predictions(rows[:, 0].astype(np.int64), rows[:, 2:6], rows[:, 6], rows[:, 1].astype(np.int32))


def oracle(truth):
    scores = np.linspace(1, 0.5, len(truth.labels))
    return Predictions(truth.image_of_each_object(), truth.boxes, scores, truth.labels)


def triangle(box):
    x1, y1, x2, y2 = map(float, box)
    return rle.frPyObjects([[x1, y1, x2, y1, x1, y2]], HEIGHT, WIDTH)[0]["counts"]


def with_masks(truth, predictions):
    return (
        replace(truth, masks=ListedMasks([triangle(box) for box in truth.boxes])),
        replace(predictions, masks=Packed.of(map(triangle, predictions.boxes))),
    )


def random_case(seed, *, images=12, objects=70, crowds=0.1, difficult=0.0):
    """Overlapping objects and sloppy detections. Coarse grids make ties in score and IoU common, and the
    last two images have no objects."""
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 12, (objects, 2)) * 8
    sides = rng.choice([8, 16, 32, 48, 96, 128], (objects, 1)) + rng.choice([0, 0, 8], (objects, 2))
    where = np.sort(rng.integers(0, images - 2, objects))
    rows = np.column_stack([where, rng.integers(0, 3, objects), corners, corners + sides])
    twins = np.flatnonzero(rng.random(objects - 1) < 0.3)
    rows[twins + 1] = rows[twins] + np.outer(rng.integers(0, 2, len(twins)), [0, 0, 4, 0, 4, 0])
    truth = table(
        rows[np.argsort(rows[:, 0], kind="stable")],
        images=images,
        image_ids=tuple(np.random.default_rng(seed).permutation(images).tolist()),
        crowd=np.flatnonzero(rng.random(objects) < crowds),
        difficult=np.flatnonzero(rng.random(objects) < difficult),
    )
    guesses = rows[rng.integers(0, objects, 3 * objects)]
    guesses[:, 2:] += rng.choice([-2, 0, 0, 2], (len(guesses), 4)) * rng.choice(
        [1, 1, 1, 5], (len(guesses), 1)
    )
    guesses[:, 4:] = np.maximum(guesses[:, 4:], guesses[:, 2:4] + 2)
    for column, limit in (0, images), (1, 3):
        wrong = rng.random(len(guesses)) < 0.15
        guesses[wrong, column] = rng.integers(0, limit, wrong.sum())
    return truth, found(np.column_stack([guesses, rng.integers(1, 20, len(guesses)) / 20]))
