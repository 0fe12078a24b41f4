"""What is wrong with a table's boxes, found without opening an image."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from detlab.data.pipeline.resize import MIN_SIDE, Resize
from detlab.data.problems import Problem
from detlab.data.table import Annotations

log = logging.getLogger(__name__)

SMALL_SIDE = 4  # input pixels: half the stride of the finest level that most detectors have
ROUNDING = 1.0  # pixels past an edge that are no mistake, as tools count from 0 or from 1


@dataclass(frozen=True)
class Fault:
    """The objects of a table that have one kind of problem."""

    kind: str
    table: Annotations
    objects: NDArray[np.int64]  # ascending
    explain: Callable[[int], str]  # an object -> the end of a sentence about its box

    def by_image(self) -> Iterator[tuple[int, NDArray[np.int64]]]:
        images = np.searchsorted(self.table.offsets, self.objects, side="right") - 1
        rows, starts, counts = np.unique(images, return_index=True, return_counts=True)
        for row, start, count in zip(rows.tolist(), starts.tolist(), counts.tolist(), strict=True):
            yield row, self.objects[start : start + count]

    def problems(self) -> Iterator[Problem]:
        """One for each image."""
        for row, objects in self.by_image():
            more = f" ({len(objects) - 1:,} more in this image)" if len(objects) > 1 else ""
            file = self.table.images.name(row)
            yield Problem(self.kind, file, f"{self.describe(file, int(objects[0]))}{more}.")

    def describe(self, file: str, index: int) -> str:
        corners = ", ".join(f"{round(value, 2):g}" for value in self.table.boxes[index].tolist())
        name = self.table.classes.names[self.table.labels[index]]
        return f"In {file}, the '{name}' box [{corners}] {self.explain(index)}"


def box_faults(table: Annotations, resize: Resize) -> list[Fault]:
    """Each box is under the first kind that fits, except that any usable box may also be repeated."""
    counts = np.diff(table.offsets)
    limits = np.repeat(table.sizes[:, ::-1], counts, axis=0)
    sides = input_sides(table, resize)
    starts, ends = table.boxes[:, :2], table.boxes[:, 2:]
    thinnest = np.minimum(*sides.T)
    broken, vanishing = thinnest <= 0, thinnest < MIN_SIDE
    overhanging = np.logical_or(*((starts < -ROUNDING) | (ends > limits + ROUNDING)).T)
    first_copy = _first_copies(table)

    def image(index: int) -> str:
        return "the {}x{} image".format(*limits[index])

    def why_broken(index: int) -> str:
        if (ends[index] < starts[index]).any():
            return "ends before it starts, as if corners were swapped or taken for sizes, so training would drop it"
        if (ends[index] == starts[index]).any():
            return "has no width or no height, so training would drop it"
        return f"lies outside {image(index)}, so training would drop it"

    def shrinks(index: int) -> str:
        return "is {:.3g}x{:.3g} pixels at data.size={}".format(*sides[index], resize.size)

    def repeats(index: int) -> str:
        first = table.labels[first_copy[index]]
        if first == table.labels[index]:
            return "is there twice, so a model that finds it once misses one"
        return f"is also labelled '{table.classes.names[first]}'"

    found: dict[str, tuple[NDArray[np.bool_], Callable[[int], str]]] = {
        "broken_box": (broken, why_broken),
        "vanishing_box": (vanishing & ~broken, lambda index: f"{shrinks(index)}, so training would drop it"),
        "clipped_box": (
            overhanging & ~vanishing,
            lambda index: f"leaves {image(index)}, so training would clip it",
        ),
        "repeated_box": ((first_copy >= 0) & ~vanishing, repeats),
        "small_object": (
            (thinnest < SMALL_SIDE) & ~vanishing & ~overhanging,
            lambda index: f"{shrinks(index)}, which few models find",
        ),
    }
    return [
        Fault(kind, table, np.flatnonzero(faulty), explain)
        for kind, (faulty, explain) in found.items()
        if faulty.any()
    ]


def input_sides(table: Annotations, resize: Resize) -> NDArray[np.float64]:
    """[M, 2] widths and heights as the network meets them: clipped to the image, and resized with it."""
    counts = np.diff(table.offsets)
    limits = np.repeat(table.sizes[:, ::-1], counts, axis=0)
    sides = np.minimum(table.boxes[:, 2:], limits) - np.maximum(table.boxes[:, :2], 0)
    sides *= np.repeat((resize(table.sizes) / table.sizes)[:, ::-1], counts, axis=0)
    return sides


def warn_of_labels(train: Annotations, val: Annotations, resize: Resize) -> None:
    """The part of `detlab check` that is quick enough to precede every run: a line for each kind of problem."""
    faults = {"training": box_faults(train, resize), "validation": box_faults(val, resize)}
    for kind in dict.fromkeys(fault.kind for found in faults.values() for fault in found):
        own = {split: fault for split, found in faults.items() for fault in found if fault.kind == kind}
        counts = " and ".join(f"{len(fault.objects):,} in {split}" for split, fault in own.items())
        first = next(iter(own.values()))
        row, objects = next(first.by_image())
        example = first.describe(first.table.images.name(row), int(objects[0]))
        log.warning("%s (%s: %s; `detlab check` lists them).", example, kind, counts)

    trained, scored = (np.bincount(table.labels, minlength=len(train.classes)) > 0 for table in (train, val))
    for absent, consequence in (
        (scored & ~trained, "training, so they can't be learnt"),
        (trained & ~scored, "validation, so they are not scored"),
    ):
        if absent.any():
            name = train.classes.names[absent.argmax()]
            log.warning(
                "%d of the classes, such as '%s', have no boxes in %s.", absent.sum(), name, consequence
            )


def _first_copies(table: Annotations) -> NDArray[np.int64]:
    """For each object, an earlier one of its image with the same corners, or else -1."""
    columns = [table.image_of_each_object(), *table.boxes.T]
    if table.protocol == "open_images":  # where one object may rightly be both a woman and a person
        columns.append(table.labels)
    # Sorting one number is many times quicker than sorting rows, and brings equal rows together all the same.
    weights = np.sqrt([2e9, 3, 5, 7, 11, 13])
    with np.errstate(over="ignore", invalid="ignore"):
        key = sum((weight * column for weight, column in zip(weights, columns, strict=False)), np.zeros(1))
        order = np.argsort(key, kind="stable")
        alike = np.flatnonzero(np.diff(key[order]) == 0)
    earlier, later = order[alike], order[alike + 1]
    same = np.all([column[earlier] == column[later] for column in columns], axis=0)
    first_copy = np.full(len(table.labels), -1)
    first_copy[later[same]] = earlier[same]
    return first_copy
