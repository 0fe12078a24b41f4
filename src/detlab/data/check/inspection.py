"""Everything that `detlab check` learns of a dataset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from detlab.data.check.boxes import Fault, box_faults
from detlab.data.check.images import copies, decode_all
from detlab.data.classes import all_classes, choose_classes, relabel
from detlab.data.dataset import Dataset, open_dataset
from detlab.data.pipeline.resize import Resize
from detlab.data.problems import MISSING_IMAGE, Problem, stop_at
from detlab.data.progress import Progress, unseen
from detlab.data.rows import concatenate, image_names, take_images
from detlab.data.source import Source
from detlab.data.split_names import ALL, role_of
from detlab.data.table import Annotations
from detlab.errors import DetlabError

_NAMES_IN_A_MESSAGE = 10


@dataclass(frozen=True)
class Inspection:
    format: str
    resize: Resize
    splits: dict[str, Annotations]  # all with the same classes
    whole: Annotations  # each image once
    readable: frozenset[str]  # the names of the images that could be decoded
    faults: list[Fault]
    problems: list[Problem]  # those of `faults` among them


def inspect_dataset(source: Source, resize: Resize, max_dets: int, progress: Progress = unseen) -> Inspection:
    """Read every split and decode every image. It raises only where nothing at all can be read."""
    dataset = _narrowed(open_dataset(source))
    splits, problems = _read_splits(dataset)
    names = {split: image_names(table) for split, table in splits.items()}
    whole = _each_image_once(splits, names)

    digests: dict[str, bytes] = {}
    # Where there are only labels, the reader has said so once.
    if dataset.files.images.photographs or not any(problem.kind == MISSING_IMAGE for problem in problems):
        digests, damaged = decode_all(whole, progress)
        problems += damaged
    problems += copies(names, digests)
    faults = [fault for table in splits.values() for fault in box_faults(table, resize)]
    problems += [problem for fault in faults for problem in fault.problems()]
    problems += [problem for table in splits.values() for problem in _crowded(table, max_dets)]
    problems += _absent_classes(splits, dataset)
    # Splits share images, and the reader and the decoder both notice a missing one.
    distinct = list(dict.fromkeys(replace(problem, fatal=False) for problem in problems))
    return Inspection(dataset.format, resize, splits, whole, frozenset(digests), faults, distinct)


def class_counts(table: Annotations) -> NDArray[np.int64]:
    return np.bincount(table.labels, minlength=len(table.classes))


def _narrowed(dataset: Dataset) -> Dataset:
    """Where data.train or data.val is given, only the splits that training would read."""
    if not (dataset.source.train or dataset.source.val):
        return dataset
    names = dataset.train_names() + dataset.val_names()
    if ALL in names:
        return dataset
    splits = {name: dataset.layout.splits[name] for name in names}
    return replace(dataset, layout=replace(dataset.layout, splits=splits))


def _read_splits(dataset: Dataset) -> tuple[dict[str, Annotations], list[Problem]]:
    splits, problems = {}, []
    for name, outcome in dataset.every_split():
        if isinstance(outcome, Problem):
            problems.append(outcome)
        else:
            splits[name] = outcome
            problems += outcome.problems
    if not any(map(len, splits.values())):
        stop_at(sorted(problems, key=lambda problem: not problem.fatal))
        raise DetlabError(f"The labels in {dataset.files.label_root} list no images; check data.root.")
    roles = ("train", "val", "trainval", None, "test")
    splits = dict(sorted(splits.items(), key=lambda item: roles.index(role_of(item[0]))))
    classes = all_classes([table.classes for table in splits.values()])
    wanted = dataset.source.classes
    return {
        name: choose_classes(table, wanted, classes) if wanted else relabel(table, classes)
        for name, table in splits.items()
    }, [*problems, *dataset.layout.problems]


def _each_image_once(splits: Mapping[str, Annotations], names: Mapping[str, list[str]]) -> Annotations:
    seen: set[str] = set()
    parts = []
    for split, table in splits.items():
        parts.append(take_images(table, np.array([name not in seen for name in names[split]], bool)))
        seen.update(names[split])
    return concatenate(parts)


def _crowded(table: Annotations, max_dets: int) -> Iterator[Problem]:
    counts = np.bincount(table.image_of_each_object()[~table.crowd])
    for row in np.flatnonzero(counts > max_dets).tolist():
        file = table.images.name(row)
        message = (
            f"{file} has {counts[row]:,} objects, and a model reports at most max_dets={max_dets}; "
            "raise it, or the rest count as missed."
        )
        yield Problem("too_many_objects", file, message)


def _absent_classes(splits: Mapping[str, Annotations], dataset: Dataset) -> Iterator[Problem]:
    counts = {split: class_counts(table) for split, table in splits.items() if table.labelled}
    if not counts:
        return
    names = splits[next(iter(counts))].classes.names
    used = np.any(list(counts.values()), axis=0)
    for split, own in counts.items():
        for label in np.flatnonzero(used & (own == 0)).tolist():
            richest = max(counts, key=lambda other: counts[other][label])
            message = (
                f"The split {split} has no object of the class '{names[label]}', "
                f"of which {richest} has {counts[richest][label]:,}."
            )
            yield Problem("absent_class", dataset.layout.splits[split].file, message)
    if unused := [f"'{names[label]}'" for label in np.flatnonzero(~used)]:
        rest = len(unused) - _NAMES_IN_A_MESSAGE
        listed = ", ".join(unused[:_NAMES_IN_A_MESSAGE]) + (f" or {rest:,} more classes" if rest > 0 else "")
        message = f"No split has an object of {listed}; data.classes=[...] trains on the others only."
        yield Problem("unused_class", dataset.layout.splits[next(iter(counts))].file, message)
