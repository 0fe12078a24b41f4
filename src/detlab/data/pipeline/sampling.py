"""Which images make up each batch, and at what size. All are pure functions, so they hold on any number of devices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detlab.data.pipeline.resize import padded
from detlab.data.table import Annotations

VALIDATION_PIXELS = 2**21  # in a batch: eight images of 512 x 512
MAX_VALIDATION_BATCH = 32
LEADING_IMAGES = 5  # of each class


class TrainingOrder:
    """The global batch of every step, from (seed, epoch) alone, so that a resumed run continues it exactly."""

    def __init__(self, table: Annotations, batch_size: int, seed: int, repeat_threshold: float = 0.0) -> None:
        self.batch_size, self.seed = batch_size, seed
        self.repeats = repeat_factors(table, repeat_threshold)
        self.tall = table.sizes[:, 0] > table.sizes[:, 1]
        self.steps_per_epoch = -(-round(self.repeats.sum()) // batch_size)
        self._epoch, self._batches = -1, np.zeros((0, batch_size), np.int64)

    def mix_in(self, labelled: NDArray[np.bool_], ratio: float) -> None:
        """Share each epoch out anew, with `ratio` of these images to each of the others."""
        total = self.repeats.sum()
        for chosen, share in (labelled, ratio / (1 + ratio)), (~labelled, 1 / (1 + ratio)):
            self.repeats[chosen] *= share * total / self.repeats[chosen].sum()

    def rows(self, step: int) -> NDArray[np.int64]:
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._shuffle(epoch)
        return self._batches[position]

    def _shuffle(self, epoch: int) -> NDArray[np.int64]:
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.repeats))
        # Rounding the running total gives each image its fraction of a repeat on average, at a fixed length.
        copies = np.diff(np.floor(self.repeats[order].cumsum() + rng.random()), prepend=0).astype(np.int64)
        rows = np.resize(rng.permutation(order.repeat(copies)), self.steps_per_epoch * self.batch_size)
        # Wide and tall images go in separate batches, or both would be padded to a square.
        rows = rows[np.argsort(self.tall[rows], kind="stable")]
        return rng.permutation(rows.reshape(-1, self.batch_size))


@dataclass(frozen=True)
class TrainingSizes:
    """A batch's size: a multiple of `multiple` from `smallest` to `largest`, drawn anew after `every` steps."""

    smallest: float
    largest: float
    multiple: int = 1
    every: int = 1

    def at(self, step: int, seed: int) -> int:
        low, high = (max(1, round(size / self.multiple)) for size in (self.smallest, self.largest))
        return self.multiple * int(generator(seed, step // self.every).integers(low, high, endpoint=True))


def generator(seed: int, *place: int) -> np.random.Generator:
    """A random stream of its own for each place in a run."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=place))


def repeat_factors(table: Annotations, threshold: float) -> NDArray[np.float64]:
    """Gupta et al., "LVIS", 2019: an image recurs sqrt(threshold / f) times, f the image share of its rarest class."""
    factors = np.ones(len(table))
    if threshold:
        pairs = np.unique((table.image_of_each_object() * len(table.classes) + table.labels)[~table.crowd])
        images, labels = np.divmod(pairs, len(table.classes))
        np.maximum.at(factors, images, np.sqrt(threshold * len(table) / np.bincount(labels)[labels]))
    return factors


def images_at_once(height: int, width: int) -> int:
    """In a batch that is only predicted on."""
    return int(np.clip(VALIDATION_PIXELS // (height * width), 1, MAX_VALIDATION_BATCH))


def validation_batches(input_sizes: NDArray[np.int64]) -> list[list[int]]:
    """Rows that share a batch have the same padded shape, so no image's padding depends on its batch mates."""
    shapes, shape_of_row = np.unique(padded(input_sizes), axis=0, return_inverse=True)
    batches = []
    for index, shape in enumerate(shapes):
        rows = np.flatnonzero(shape_of_row == index).tolist()
        size = images_at_once(*shape)
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches


def every_class_first(
    table: Annotations, seed: int | Sequence[int], enough: int = 1
) -> tuple[list[int], int]:
    """The rows in a random order, led by a few images of each class, and how many show every class `enough` times."""
    order = np.random.default_rng(seed).permutation(len(table))
    places, turns = order.argsort()[table.image_of_each_object()], np.full(len(table), LEADING_IMAGES)
    for label in range(len(table.classes)):
        first = np.unique(places[(table.labels == label) & ~table.crowd])[:LEADING_IMAGES]
        turns[first] = np.minimum(turns[first], np.arange(len(first)))
    return order[turns.argsort(kind="stable")].tolist(), int((turns < enough).sum())
