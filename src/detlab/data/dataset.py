"""An opened dataset: its format, its splits, and reading them by name."""

import inspect
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from detlab.data.classes import all_classes, relabel
from detlab.data.folders import DatasetFiles
from detlab.data.formats.layout import Layout
from detlab.data.formats.registry import format_named, recognise
from detlab.data.problems import UNREADABLE_LABELS, Problem
from detlab.data.rows import concatenate, image_names, take_images
from detlab.data.source import Source
from detlab.data.split_names import ALL, resolve, role_of, usual, which_of
from detlab.data.table import Annotations
from detlab.errors import DetlabError, suggest
from detlab.settings import checked_options

log = logging.getLogger(__name__)

type Names = tuple[str, ...]


@dataclass(frozen=True)
class Dataset:
    source: Source
    format: str
    files: DatasetFiles
    layout: Layout

    def train_names(self) -> Names:
        """The splits to train on; none where the dataset is only for validation or testing."""
        if wanted := self.source.train or self.layout.train:
            return resolve(wanted, self.layout.splits, "data.train")
        labelled = self._labelled()
        if name := usual("train", labelled, "data.train") or usual("trainval", labelled, "data.train"):
            return (name,)
        unnamed = tuple(
            name for name in labelled if not role_of(name) and (name != ALL or len(labelled) == 1)
        )
        if len(unnamed) > 1:  # they may be parts of one dataset, or versions of it
            raise which_of(unnamed, "data.train")
        return unnamed

    def val_names(self) -> Names:
        """The splits to validate on; none where they must be held out from training."""
        if self.source.val:
            return resolve(self.source.val, self.layout.splits, "data.val")
        if self.layout.val and not self.source.train:
            return (self.layout.val,)
        trained = self.train_names() if self.source.train else ()
        free = [name for name in self._labelled() if name not in trained]
        includes_val = any(role_of(name) == "trainval" for name in trained)
        for role in ("test", "val") if includes_val else ("val", "test"):
            if name := usual(role, free, "data.val"):
                return (name,)
        return ()

    def read(self, names: Names) -> Annotations:
        """The named splits as one table, with each image once. Problems are in the table, and not raised."""
        if ALL in names:
            names = (ALL,) if self.layout.complete else tuple(self._labelled() or self.layout.splits)
        tables = [self.layout.splits[name].read() for name in names]
        return tables[0] if len(tables) == 1 else _joined(dict(zip(names, tables, strict=True)))

    def every_split(self) -> Iterator[tuple[str, Annotations | Problem]]:
        """Each split as its files have it, or the reason why it can't be read."""
        for name, split in self.layout.splits.items():
            if name == ALL and self.layout.complete and len(self.layout.splits) > 1:
                continue
            try:
                yield name, split.read()
            except DetlabError as error:
                yield name, Problem(UNREADABLE_LABELS, split.file, str(error), fatal=True)

    def _labelled(self) -> list[str]:
        return [name for name, split in self.layout.splits.items() if split.labelled]


def open_dataset(source: Source) -> Dataset:
    """Find the dataset's splits, without reading their labels."""
    files = DatasetFiles(source)
    name = source.format
    if name == "auto":
        name = recognise(files)
        log.info("Recognised %s as data=%s.", files.label_root, name)
    find_splits = format_named(name).find_splits
    options = source.model_extra or {}
    _, *own_keys = inspect.signature(find_splits).parameters
    known = [f"data.{key}" for key in (*type(source).model_fields, *own_keys)]
    for key in options:
        if f"data.{key}" not in known:
            raise DetlabError(
                f"'data.{key}' is not a setting of data={name}; {suggest(f'data.{key}', known)}"
            )
    return Dataset(source, name, files, find_splits(files, **checked_options(find_splits, options, "data")))


def _joined(tables: dict[str, Annotations]) -> Annotations:
    classes = all_classes([table.classes for table in tables.values()])
    seen: set[str] = set()
    for name, table in tables.items():
        paths = image_names(table)
        tables[name] = take_images(relabel(table, classes), np.array([p not in seen for p in paths], bool))
        seen.update(paths)
    joined = replace(concatenate(list(tables.values())), classes=classes)
    if len(set(joined.image_ids)) == len(joined):
        return joined
    log.info("The splits %s reuse image ids, so each id now starts with its split.", ", ".join(tables))
    return replace(
        joined, image_ids=tuple(f"{n}/{i}" for n, table in tables.items() for i in table.image_ids)
    )
