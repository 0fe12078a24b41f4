"""New tables from the rows of others. Images and masks are referred to, never copied."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.data.table import Annotations, Images, Masks

OBJECT_COLUMNS = ("boxes", "labels", "areas", "crowd", "difficult")
IMAGE_LABEL_COLUMNS = ("verified", "blacklist")


@dataclass(frozen=True)
class _Rows[Part]:
    """Row i is row `rows[i]` of the parts laid end to end."""

    parts: tuple[Part, ...]
    starts: NDArray[np.int64]
    rows: NDArray[np.int64]

    def locate(self, index: int) -> tuple[Part, int]:
        row = self.rows[index]
        part = int(np.searchsorted(self.starts, row, side="right")) - 1
        return self.parts[part], int(row - self.starts[part])


class _ImageRows(_Rows[Images]):
    def name(self, index: int) -> str:
        images, row = self.locate(index)
        return images.name(row)

    def read(self, index: int, at_least: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        images, row = self.locate(index)
        return images.read(row, at_least)


class _MaskRows(_Rows[Masks | None]):
    def rle(self, index: int, height: int, width: int) -> bytes | None:
        masks, row = self.locate(index)
        return None if masks is None else masks.rle(row, height, width)


def offsets_of(counts: Sequence[int] | NDArray[Any]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def take_masks(masks: Masks | None, rows: NDArray[np.int64]) -> Masks | None:
    return None if masks is None else _MaskRows((masks,), offsets_of([]), rows)


def take_objects(table: Annotations, rows: NDArray[np.int64]) -> Annotations:
    """All the images, with only the objects in `rows`, which ascend."""
    return replace(
        table,
        offsets=np.searchsorted(rows, table.offsets).astype(np.int64),
        masks=take_masks(table.masks, rows),
        **{column: getattr(table, column)[rows] for column in OBJECT_COLUMNS},
    )


def take_images(table: Annotations, keep: NDArray[np.bool_]) -> Annotations:
    """The images where `keep` is true, with their objects."""
    if keep.all():
        return table
    counts, rows = np.diff(table.offsets), np.flatnonzero(keep)
    renumbered = {}
    for name in IMAGE_LABEL_COLUMNS:
        if (pairs := getattr(table, name)) is not None:
            renumbered[name] = pairs = pairs[keep[pairs[:, 0]]]
            pairs[:, 0] = (np.cumsum(keep) - 1)[pairs[:, 0]]
    return replace(
        take_objects(table, np.flatnonzero(np.repeat(keep, counts))),
        image_ids=tuple(table.image_ids[row] for row in rows.tolist()),
        images=_ImageRows((table.images,), offsets_of([]), rows),
        sizes=table.sizes[rows],
        offsets=offsets_of(counts[rows]),
        **renumbered,
    )


def concatenate(tables: Sequence[Annotations]) -> Annotations:
    """Tables with the same classes, one after another."""
    images = offsets_of([len(table) for table in tables])
    objects = offsets_of([len(table.labels) for table in tables])
    masks = tuple(table.masks for table in tables)
    columns = {name: [getattr(table, name) for table in tables] for name in OBJECT_COLUMNS}
    for name in IMAGE_LABEL_COLUMNS:
        for table, start in zip(tables, images, strict=False):
            if (pairs := getattr(table, name)) is not None:
                columns.setdefault(name, []).append(pairs.copy())
                columns[name][-1][:, 0] += start
    joined: dict[str, Any] = {name: np.concatenate(parts) for name, parts in columns.items()}
    return replace(
        tables[0],
        image_ids=tuple(image_id for table in tables for image_id in table.image_ids),
        images=_ImageRows(tuple(table.images for table in tables), images[:-1], np.arange(images[-1])),
        sizes=np.concatenate([table.sizes for table in tables]),
        offsets=offsets_of(np.concatenate([np.diff(table.offsets) for table in tables])),
        masks=_MaskRows(masks, objects[:-1], np.arange(objects[-1])) if any(masks) else None,
        labelled=all(table.labelled for table in tables),
        problems=tuple(problem for table in tables for problem in table.problems),
        **joined,
    )


def image_names(table: Annotations) -> list[str]:
    return [table.images.name(index) for index in range(len(table))]
