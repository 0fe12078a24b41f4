"""COCO's JSON, as COCO, LVIS, Roboflow, CVAT and Label Studio write it."""

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import chain
from math import nan
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, Columns, distinct_names
from detlab.data.formats.layout import Layout, Split
from detlab.data.locating import stem_of
from detlab.data.masks import NO_MASK, Segmentations, box_of
from detlab.data.problems import ImageError
from detlab.data.rows import offsets_of
from detlab.data.split_names import is_plain, role_of, split_in
from detlab.data.table import Annotations, Classes, Id, Packed
from detlab.data.text import first_bytes, mentions, read_json
from detlab.errors import DetlabError

_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "labels_", "densepose_")
_DECORATION = re.compile(r"^(instances|image_info)_|[._-]*(annotations?)?(\.coco)?$", re.IGNORECASE)


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | None = None
    coco_url: str | None = None
    height: float | None = None
    width: float | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str | int | None = None
    supercategory: Any = None


class _Object(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: tuple[float | None, ...] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None
    segmentation: msgspec.Raw = msgspec.Raw()  # left as text: parsing polygons is most of the work


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[_Object] | None = None


def recognises(files: DatasetFiles) -> bool:
    return any(_has_coco_keys(path) for path in files.labels(".json"))


def find_splits(files: DatasetFiles) -> Layout:
    # A file with a telling name counts whatever it holds, so that a damaged one is not passed over.
    paths = files.labels(".json")
    if len(paths) > 1:
        paths = [path for path in paths if _has_telling_name(path) or _has_coco_keys(path)]
        paths = [path for path in paths if not stem_of(path).startswith(_OTHER_TASKS)] or paths
    if not paths:
        raise files.lacks("COCO annotation file (JSON with images, annotations and categories)")
    names = [_split_name(files.parts(path)) for path in paths]
    splits = {}
    for name, path in zip(names, paths, strict=True):
        if names.count(name) > 1:
            name = "/".join(files.parts(path))[: -len(".json")]
        labelled = role_of(name) != "test" or mentions(path, b'"category_id"')
        splits[name] = Split(partial(_read, files, name, path), path, labelled)
    return Layout(splits)


def _has_coco_keys(path: str) -> bool:
    return first_bytes(path).startswith(b"{") and mentions(path, b'"images"', b'"categories"')


def _has_telling_name(path: str) -> bool:
    stem = stem_of(path)
    return is_plain(_DECORATION.sub("", stem)) or stem.startswith(("instances_", "_annotations"))


def _split_name(parts: list[str]) -> str:
    own = _DECORATION.sub("", stem_of(parts[-1]))
    return own if role_of(own) else split_in(parts[:-1]) or own or stem_of(parts[-1])


def _read(files: DatasetFiles, split: str, path: str) -> Annotations:
    content = read_json(path, _File, "a COCO annotation file")
    assembly = Assembly(files, split)
    ids, paths, sizes = _locate_images(content.images, assembly, path)
    objects = content.annotations or []
    labelled = bool(objects) or (content.annotations is not None and role_of(split) != "test")

    image = _rows_of([each.image_id for each in objects], ids)
    if (image < 0).any():
        listed = {str(each.id) for each in content.images}
        for stray in dict.fromkeys(str(objects[row].image_id) for row in np.flatnonzero(image < 0)):
            if stray not in listed:
                message = (
                    f"{path} has objects for the image id {stray}, which it does not list; they are left out."
                )
                assembly.note("unknown_image", path, message)
        objects, image = [objects[row] for row in np.flatnonzero(image >= 0)], image[image >= 0]

    classes, labels = _classes(content.categories, [each.category_id for each in objects], path)
    texts = [each.segmentation for each in objects]
    columns = Columns(
        image,
        _boxes(objects, path),
        labels,
        areas=np.array([each.area for each in objects], np.float64),
        crowd=np.array([each.iscrowd for each in objects], bool),
        difficult=np.array([each.ignore for each in objects], bool),
    )
    del content, objects  # before the masks are copied, which is when memory peaks
    if any(b"".join(bytes(text).split()) not in NO_MASK for text in texts):
        packed = Packed(np.frombuffer(b"".join(texts), np.uint8), offsets_of(list(map(len, texts))))
        columns = replace(columns, masks=Segmentations(packed, path))
        _box_the_masks(columns, sizes)
    columns.boxes[:, 2:] += columns.boxes[:, :2]
    return replace(assembly.table(classes, ids, paths, sizes, columns), labelled=labelled)


def _locate_images(
    images: list[_Image], assembly: Assembly, path: str
) -> tuple[list[Id], list[str], list[tuple[int, int]]]:
    for image_id, uses in Counter(each.id for each in images).items():
        if uses > 1:
            raise DetlabError(f"{path} has {uses} images with the id {image_id}; give each its own.")
    ids, paths, sizes = [], [], []
    for each in images:
        height, width = (int(side) if side and 0 < side < 2**31 else 0 for side in (each.height, each.width))
        try:
            found, size = assembly.locate(
                [each.file_name or each.coco_url or str(each.id)], path, (height, width)
            )
        except ImageError as error:
            assembly.problems[error.problem] = None
            continue
        ids.append(each.id)
        paths.append(found)
        sizes.append(size)
    return ids, paths, sizes


def _rows_of(references: list[Id], ids: list[Id]) -> NDArray[np.int64]:
    """Where each reference is among `ids`, or -1. "7" finds 7, unless there is a "7" as well."""
    row_of: dict[Id, int] = {str(each): row for row, each in enumerate(ids)}
    row_of.update((each, row) for row, each in enumerate(ids))
    for reference in set(references) - row_of.keys():
        row_of[reference] = row_of.get(str(reference), -1)
    return np.fromiter(map(row_of.__getitem__, references), np.int64, len(references))


def _classes(
    categories: list[_Category], references: list[Id], path: str
) -> tuple[Classes, NDArray[np.int64]]:
    ids = [each.id for each in categories]
    if len(set(ids)) < len(ids):
        raise DetlabError(
            f"{path} repeats the category id {Counter(ids).most_common(1)[0][0]}; give each its own."
        )
    rows = _rows_of(references, ids)
    if (rows < 0).any():
        raise DetlabError(
            f"{path} has objects of the category id {references[rows.argmin()]}, which it does not list; "
            "add it to the categories."
        )
    names = [str(each.id if each.name is None else each.name).strip() for each in categories]
    used = np.bincount(rows, minlength=len(ids)) > 0
    # Roboflow adds the project as a parent category that labels nothing, often under a real class's name.
    parents = {str(each.supercategory) for each in categories if each.supercategory != "none"}
    keep = used.copy()
    kept_names = {name for name, is_used in zip(names, used, strict=True) if is_used}
    for row, each in enumerate(categories):
        if names[row] not in kept_names and not (each.supercategory == "none" and names[row] in parents):
            keep[row] = True
            kept_names.add(names[row])
    kept = np.flatnonzero(keep).tolist()
    classes = Classes(distinct_names([names[row] for row in kept], path), tuple(ids[row] for row in kept))
    return classes, (np.cumsum(keep) - 1)[rows]


def _boxes(objects: list[_Object], path: str) -> NDArray[np.float64]:
    """[M, 4] x, y, width, height; NaN where there is none."""
    boxes = [box or (nan,) * 4 for box in map(attrgetter("bbox"), objects)]
    if set(map(len, boxes)) - {4}:
        odd = next(each for each in objects if each.bbox and len(each.bbox) != 4)
        raise DetlabError(
            f"{path} has the bbox {list(odd.bbox or ())} in image {odd.image_id}; "
            "write it as [x, y, width, height]."
        )
    return np.array(list(chain.from_iterable(boxes)), np.float64).reshape(-1, 4)


def _box_the_masks(columns: Columns, sizes: list[tuple[int, int]]) -> None:
    """Give the objects that have only a mask its box."""
    for row in np.flatnonzero(np.isnan(columns.boxes).all(axis=1)).tolist():
        size = sizes[columns.image[row]]
        if columns.masks and (rle := columns.masks.rle(row, *size)):
            columns.boxes[row] = box_of(rle, *size)
