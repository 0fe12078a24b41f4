"""The tables that a run trains and validates on."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from detlab.data.class_map import ClassMap
from detlab.data.classes import all_classes, choose_classes, join_classes
from detlab.data.dataset import Dataset, Names, open_dataset
from detlab.data.holdout import hold_out, image_keys, subset
from detlab.data.problems import MISSING_IMAGE, UNREADABLE_IMAGE, ImageError, Problem, stop_at, warn_of
from detlab.data.rows import image_names, take_images
from detlab.data.source import Source
from detlab.data.split_names import ALL
from detlab.data.table import Annotations, Classes
from detlab.errors import DetlabError

log = logging.getLogger(__name__)

HELD_OUT = "held_out"

type Part = Callable[[Annotations], Annotations]
"""Chooses the images to score, of data that has no validation split."""


@dataclass(frozen=True)
class Splits:
    train: Annotations
    val: Annotations  # with the training split's labels, and its own ids for them
    format: str
    train_name: str
    val_name: str
    kept_for_training: NDArray[np.int64]  # `image_keys` of the images that were not held out, where any were


def load_splits(source: Source, learned: NDArray[np.int64] | None = None) -> Splits:
    """`learned` are the `image_keys` that a model has been trained on already, and those are never held out."""
    dataset = open_dataset(source)
    train_names, val_names = dataset.train_names(), dataset.val_names()
    if not train_names:
        names = list(dataset.layout.splits) or [ALL]
        raise DetlabError(
            f"The dataset has no labelled training split, only {', '.join(names)}; "
            f"set data.train={names[0]} to train on that."
        )
    train_name, val_name = "+".join(train_names), "+".join(val_names) or HELD_OUT
    train = _read(dataset, train_names, needs_images=True, may_skip=True)
    _require_boxes(train, train_name)
    kept = np.zeros(0, np.int64)
    if val_names:
        val = _read(dataset, val_names, needs_images=True)
        if not val.labelled:
            raise DetlabError(f"The split {val_name} has no labels to validate on; set data.val to another.")
        train = _keep_apart(train, val, source)
    else:
        train, val = _hold_out(train, source, learned)
        kept = image_keys(train)
    if source.classes:
        known = train.classes
        train, val = (choose_classes(table, source.classes, known) for table in (train, val))
    val = join_classes(val, train.classes, val_name, "training")
    train = subset(train, source.limit_train, source.split_seed)
    _require_boxes(train, train_name)
    return Splits(train, _limit_val(val, val_name, source), dataset.format, train_name, val_name, kept)


def load_val(
    source: Source, classes: Classes | ClassMap | None = None, part: Part | None = None
) -> Annotations:
    """The validation split that `load_splits` gives, or else `part`; with `classes`, under those labels."""
    dataset = open_dataset(source)
    if names := dataset.val_names():
        val = _read(dataset, names)
    elif dataset.train_names() and dataset.files.images.photographs:
        whole = _read(dataset, dataset.train_names(), may_skip=True)
        val = part(whole) if part else _hold_out(whole, source)[1]
    else:  # nothing here could have been trained on, so there is nothing to set aside
        val = _read(dataset, (ALL,))
    name = "+".join(names) or HELD_OUT
    wanted = source.classes
    if isinstance(classes, ClassMap):
        renamed = dict(zip(classes.model.names, classes.translated(val.classes.names), strict=True))
        wanted = wanted and tuple(
            name if name in val.classes.names else renamed.get(name, name) for name in wanted
        )
        classes = classes.scored(val.classes)
    if wanted:
        val = choose_classes(val, wanted, all_classes([val.classes, classes or val.classes]))
    if classes is not None:
        val = join_classes(val, classes, name, "the model")
    return _limit_val(val, name, source)


def unseen_part(whole: Annotations, kept_for_training: NDArray[np.int64]) -> Annotations:
    """A run's held-out images and any added since; or all the images, if this is other data."""
    seen = np.isin(image_keys(whole), kept_for_training)
    if seen.all():
        raise DetlabError(
            "The run trained on every image of this data; set data.val=all to score them anyway."
        )
    if seen.any():
        log.info(
            "The data has no validation split, so the %d of its %d images that the run was not given are scored; "
            "data.val=all would use every image.",
            *((~seen).sum(), len(whole)),
        )
    return take_images(whole, ~seen)


def _read(dataset: Dataset, names: Names, needs_images: bool = False, may_skip: bool = False) -> Annotations:
    table = dataset.read(names)
    problems = [*dataset.layout.problems, *table.problems]
    if may_skip and dataset.source.skip_unreadable and dataset.files.images.photographs:
        table, damaged = _without_unreadable(table)
        lost = [p for p in problems if p.kind in (MISSING_IMAGE, UNREADABLE_IMAGE)]
        if skipped := list(dict.fromkeys(problem.file for problem in lost + damaged)):
            log.warning("Skipping %d missing or unreadable images, such as %s.", len(skipped), skipped[0])
        problems = [p for p in problems if p.kind not in (MISSING_IMAGE, UNREADABLE_IMAGE)]
    stop_at(p for p in problems if p.fatal or (needs_images and p.kind == MISSING_IMAGE))
    warn_of(p for p in problems if p.kind != MISSING_IMAGE)
    return replace(table, problems=tuple(problems))


def _without_unreadable(table: Annotations) -> tuple[Annotations, list[Problem]]:
    def problem_of(image: int) -> Problem | None:
        try:
            table.images.read(image, at_least=(1, 1))
        except ImageError as error:
            return error.problem
        return None

    with ThreadPoolExecutor() as pool:
        found = list(pool.map(problem_of, range(len(table))))
    return take_images(table, np.array([p is None for p in found], bool)), [p for p in found if p]


def _hold_out(
    table: Annotations, source: Source, learned: NDArray[np.int64] | None = None
) -> tuple[Annotations, Annotations]:
    train, val = hold_out(table, source.split_seed, learned)
    log.info(
        "The data has no validation split, so %d of its %d images are held out (data.split_seed=%d); "
        "data.val=all would use every image.",
        *(len(val), len(table), source.split_seed),
    )
    return train, val


def _keep_apart(train: Annotations, val: Annotations, source: Source) -> Annotations:
    """Take validation images out of training, unless the user asked for both."""
    val_paths = set(image_names(val))
    shared = np.array([path in val_paths for path in image_names(train)], bool)
    if not shared.any():
        return train
    if source.val and (source.train or shared.all()):
        log.warning("%d validation images are trained on too, so the scores will flatter.", shared.sum())
        return train
    if shared.all():
        raise DetlabError(
            "Every training image is in the validation split too; give them different images, "
            "or set data.val=all to validate on the training images."
        )
    log.warning("%d training images are in the validation split too, and are not trained on.", shared.sum())
    return take_images(train, ~shared)


def _limit_val(val: Annotations, name: str, source: Source) -> Annotations:
    if not len(val):
        raise DetlabError(f"The split {name} has no images to score; check data.val and data.classes.")
    val = subset(val, source.limit_val, source.split_seed)
    if val.labelled and not len(val.boxes):
        log.warning("The split %s has no boxes, so its average precision is undefined.", name)
    return val


def _require_boxes(table: Annotations, name: str) -> None:
    limits = table.sizes[:, ::-1][table.image_of_each_object()]
    visible = np.minimum(table.boxes[:, 2:], limits) > np.maximum(table.boxes[:, :2], 0)
    if not (visible.all(axis=1) & ~table.crowd).any():
        raise DetlabError(
            f"The split {name} has no usable boxes to train on; check data.train, data.classes and "
            "data.limit_train, or run `detlab check`."
        )
