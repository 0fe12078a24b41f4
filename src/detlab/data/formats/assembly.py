"""From what a reader has parsed to the annotation table."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detlab.data.folders import DatasetFiles
from detlab.data.images import MAX_PIXELS, ImageFiles, Size, missing_image, upright_size
from detlab.data.locating import name_of, stem_of
from detlab.data.masks import Segmentations
from detlab.data.problems import UNREADABLE_LABELS, ImageError, Problem
from detlab.data.rows import offsets_of, take_masks
from detlab.data.table import Annotations, Classes, Id, Masks, Packed
from detlab.errors import DetlabError


class Object(NamedTuple):
    name: str
    box: list[float]  # x1, y1, x2, y2 in pixels
    crowd: bool = False
    difficult: bool = False
    mask: bytes = b""  # the JSON text of a COCO segmentation
    area: float = 0.0


@dataclass(frozen=True)
class LabelledImage:
    path: str
    size: Size
    objects: Sequence[Object] = ()


@dataclass(frozen=True)
class Columns:
    """Objects in any order. A column that a format lacks stays None."""

    image: NDArray[Any]
    boxes: NDArray[np.float64]
    labels: NDArray[Any]
    areas: NDArray[np.float64] | None = None
    crowd: NDArray[np.bool_] | None = None
    difficult: NDArray[np.bool_] | None = None
    masks: Masks | None = None


@dataclass
class Assembly:
    """One split in the making, and the problems met on the way."""

    files: DatasetFiles
    split: str = ""
    problems: dict[Problem, None] = field(default_factory=dict)  # an ordered set

    def note(self, kind: str, file: str, message: str, fatal: bool = False) -> None:
        self.problems[Problem(kind, file, message, fatal)] = None

    def locate(self, spellings: Sequence[str], label_file: str, declared: Size = (0, 0)) -> tuple[str, Size]:
        """The image that the first fitting spelling names, and its size: as declared, or else the file's.

        A missing image keeps its labels where its size is declared, since scoring needs no pixels.
        """
        finder = self.files.images
        known = min(declared) > 0
        if known and declared[0] * declared[1] > MAX_PIXELS:
            raise DetlabError(
                f"{label_file} gives {spellings[0]} more than {MAX_PIXELS:,} pixels; cut it into tiles."
            )
        for written in spellings:
            if path := finder.find(written, label_file, self.split):
                return path, declared if known else upright_size(path)
        path = finder.expected(spellings[0])
        error = missing_image(path) if finder.photographs else self.files.no_images()
        if not known:
            raise error
        self.problems[replace(error.problem, fatal=False)] = None
        return path, declared

    def each(
        self, files: Iterable[str], read: Callable[[str], LabelledImage], threads: bool = False
    ) -> list[LabelledImage]:
        """Read file by file. One that fails becomes a fatal problem, so that a check can list them all."""

        def attempt(file: str) -> LabelledImage | Problem:
            try:
                return read(file)
            except ImageError as error:
                return error.problem
            except DetlabError as error:
                return Problem(UNREADABLE_LABELS, file, str(error), fatal=True)

        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            results = list((pool.map if threads else map)(attempt, files))
        self.problems.update((result, None) for result in results if isinstance(result, Problem))
        return [result for result in results if isinstance(result, LabelledImage)]

    def table_of(self, images: Sequence[LabelledImage], names: Sequence[str] = ()) -> Annotations:
        """For formats without ids. The classes are `names`, then any others that objects have, sorted."""
        objects = [each for image in images for each in image.objects]
        names = (*names, *sorted({each.name for each in objects} - set(names)))
        label_of = {name: label for label, name in enumerate(names)}
        texts = Packed.of(each.mask for each in objects)
        columns = Columns(
            image=np.repeat(np.arange(len(images)), np.array([len(image.objects) for image in images], int)),
            boxes=np.array([each.box for each in objects], np.float64).reshape(-1, 4),
            labels=np.array([label_of[each.name] for each in objects], np.int32),
            areas=np.array([each.area for each in objects], np.float64),
            crowd=np.array([each.crowd for each in objects], bool),
            difficult=np.array([each.difficult for each in objects], bool),
            masks=Segmentations(texts, str(self.files.label_root)) if len(texts.buffer) else None,
        )
        paths = [image.path for image in images]
        sizes = [image.size for image in images]
        return self.table(Classes(names, names), self._ids_of(paths), paths, sizes, columns)

    def table(
        self, classes: Classes, ids: Sequence[Id], paths: Sequence[str], sizes: Any, objects: Columns
    ) -> Annotations:
        finite = np.isfinite(objects.boxes).all(axis=1)
        for image in objects.image[~finite].tolist():
            message = f"A box of {paths[image]} has a coordinate that is not a number, and is left out."
            self.note("broken_box", paths[image], message)
        # Most files are in order already, and the largest tables are too large to copy lightly.
        in_order = finite.all() and (objects.image[1:] >= objects.image[:-1]).all()
        order = None if in_order else np.flatnonzero(finite)[np.argsort(objects.image[finite], kind="stable")]

        def column(values: NDArray[Any] | None, dtype: type) -> NDArray[Any]:
            full: NDArray[Any] = (
                np.zeros(len(objects.image), dtype) if values is None else values.astype(dtype, copy=False)
            )
            return full if order is None else full[order]

        boxes, areas = column(objects.boxes, np.float64), column(objects.areas, np.float64)
        box_areas = (boxes[:, 2] - boxes[:, 0]).clip(0) * (boxes[:, 3] - boxes[:, 1]).clip(0)
        np.copyto(box_areas, areas, where=np.isfinite(areas) & (areas > 0))
        sizes = np.array(sizes, np.int32).reshape(-1, 2)
        return Annotations(
            classes=classes,
            image_ids=tuple(ids),
            images=ImageFiles.of(paths, sizes, self.files.source.pixel_range),
            sizes=sizes,
            offsets=offsets_of(np.bincount(column(objects.image, np.int32), minlength=len(paths))),
            boxes=boxes,
            labels=column(objects.labels, np.int32),
            areas=box_areas,
            crowd=column(objects.crowd, bool),
            difficult=column(objects.difficult, bool),
            masks=objects.masks if order is None else take_masks(objects.masks, order),
            problems=tuple(self.problems),
        )

    def _ids_of(self, paths: list[str]) -> list[str]:
        """File stems; where two are the same, as much more of the path as tells them apart."""
        ids = [stem_of(path) for path in paths]
        for longer in (name_of, lambda path: "/".join(self.files.parts(path))):
            uses = Counter(ids)
            ids = [longer(path) if uses[short] > 1 else short for path, short in zip(paths, ids, strict=True)]
        for path, uses_of_path in Counter(paths).items():
            if uses_of_path > 1:
                message = f"The image {path} is labelled {uses_of_path} times; keep one set of labels."
                self.note("repeated_image", path, message, fatal=True)
        return ids


def distinct_names(names: Sequence[str], file: str) -> tuple[str, ...]:
    for name, uses in Counter(names).items():
        if uses > 1:
            raise DetlabError(f"{file} has {uses} classes called '{name}'; merge or rename them.")
    return tuple(names)
