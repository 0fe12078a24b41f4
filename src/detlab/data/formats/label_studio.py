"""Label Studio's own exports, JSON and JSON-MIN: tasks with regions in percent of the image."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import msgspec

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, LabelledImage, Object
from detlab.data.formats.layout import Layout, Split
from detlab.data.images import IMAGE_SUFFIXES, Size
from detlab.data.locating import stem_of
from detlab.data.problems import ImageError
from detlab.data.split_names import is_plain, role_of, split_in
from detlab.data.table import Annotations
from detlab.data.text import first_bytes, mentions, read_json
from detlab.errors import DetlabError

_WHAT = "a Label Studio JSON export"
_DRAWN_TYPES = ("brush", "keypoint", "ellipse", "bitmask", "vector")


class _Shape(msgspec.Struct):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    rotation: float | None = None
    points: list[tuple[float, float]] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    labels: list[str] = []


class _Region(msgspec.Struct):
    type: str = ""
    id: str | int | None = None
    original_height: float | None = None
    original_width: float | None = None
    value: _Shape = msgspec.field(default_factory=_Shape)


class _Annotation(msgspec.Struct):
    result: list[_Region] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: str | None = None


class _Task(msgspec.Struct):
    data: dict[str, Any]
    id: int | str | None = None
    annotations: list[_Annotation] = []


def recognises(files: DatasetFiles) -> bool:
    return any(map(_is_export, files.labels(".json")))


def find_splits(files: DatasetFiles) -> Layout:
    paths = files.labels(".json")
    if len(paths) > 1:
        paths = [path for path in paths if is_plain(stem_of(path)) or _is_export(path)]
    if not paths:
        raise files.lacks("Label Studio export (JSON that lists tasks with rectangles or polygons)")
    splits = {}
    for path in paths:
        name = stem_of(path) if role_of(stem_of(path)) else split_in(files.parts(path)[:-1]) or stem_of(path)
        name = "/".join(files.parts(path)) if name in splits else name
        splits[name] = Split(partial(_read, files, name, path), path)
    return Layout(splits)


def _is_export(path: str) -> bool:
    return first_bytes(path).startswith(b"[") and mentions(path, b'"original_width"')


def _read(files: DatasetFiles, split: str, path: str) -> Annotations:
    entries = read_json(path, list[dict[str, Any]], _WHAT)
    try:
        tasks = msgspec.convert(_as_tasks(entries), list[_Task], strict=False)
    except msgspec.ValidationError as error:
        raise DetlabError(f"{path} is not {_WHAT} ({error}); correct it or export it again.") from None
    assembly = Assembly(files, split)
    images, ids = [], []
    for task in tasks:
        written = _image_of(task, path)
        # Skipped and untouched tasks are not empty images: nobody has said what is in them.
        done = [each for each in task.annotations if not each.was_cancelled]
        if not done:
            assembly.note(
                "missing_labels", written, f"{written} has no annotation in {path}, and is not used."
            )
            continue
        if len(done) > 1:
            message = (
                f"{written} has {len(done)} annotations in {path}; the ground truth or the latest is used."
            )
            assembly.note("several_annotations", written, message)
        chosen = max(reversed(done), key=lambda each: (each.ground_truth, each.updated_at or ""))
        try:
            images.append(_labelled_image(assembly, written, chosen.result, path))
            ids.append(task.id)
        except ImageError as error:
            assembly.problems[error.problem] = None
    table = assembly.table_of(images)
    own_ids = tuple(each for each in ids if each is not None)
    return replace(table, image_ids=own_ids) if len(set(own_ids)) == len(ids) else table


def _as_tasks(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """JSON-MIN has an entry for each annotation, with the task's data and lists of regions side by side."""
    if any("data" in entry for entry in entries):
        return entries
    tasks: dict[str, dict[str, Any]] = {}
    for number, entry in enumerate(entries):
        shapes = [each for value in entry.values() if isinstance(value, list) for each in value]
        regions = [{**shape, "value": shape} for shape in shapes if isinstance(shape, dict)]
        task = tasks.setdefault(
            str(entry.get("id", number)), {"id": entry.get("id"), "data": entry, "annotations": []}
        )
        if regions or entry.get("annotation_id"):
            task["annotations"].append({"result": regions, "updated_at": entry.get("updated_at")})
    return list(tasks.values())


def _image_of(task: _Task, path: str) -> str:
    """The file behind an address such as /data/local-files/?d=cats/a%20b.jpg or s3://bucket/a.jpg?token."""
    for value in (task.data.get("image"), *task.data.values()):
        if isinstance(value, str):
            address = unquote(re.sub(r"^.*[?&]d=|\?.*$", "", value))
            if address.lower().endswith(IMAGE_SUFFIXES):
                return address
    raise DetlabError(f"Task {task.id} in {path} names no image file; export a project that labels images.")


def _labelled_image(assembly: Assembly, written: str, regions: list[_Region], path: str) -> LabelledImage:
    try:
        # The file's size comes first: percentages still hold after an image is resized.
        found, size = assembly.locate([written], path)
    except ImageError:
        sizes = [(int(each.original_height or 0), int(each.original_width or 0)) for each in regions]
        found, size = assembly.locate([written], path, max(sizes, default=(0, 0)))
    # A plain Rectangle tag keeps its class in a second region with the same id.
    classes_of = {each.id or "": each.value.labels for each in regions if each.id and each.value.labels}
    objects = []
    for region in regions:
        shape = region.value
        if region.type.startswith(_DRAWN_TYPES):
            assembly.note(
                "unused_labels", found, f"{path} has a {region.type} region in {written}, which is not used."
            )
        elif (region.type != "labels") and (outline := _outline(shape, size)):
            names = (
                shape.rectanglelabels
                or shape.polygonlabels
                or classes_of.get(region.id or "")
                or shape.labels
            )
            if not names:
                assembly.note(
                    "unused_labels",
                    found,
                    f"{path} has a region without a class in {written}; it is not used.",
                )
            xs, ys = zip(*outline, strict=True)
            mask = (
                msgspec.json.encode([[value for point in outline for value in point]])
                if shape.points
                else b""
            )
            objects += [
                Object(name.strip(), [min(xs), min(ys), max(xs), max(ys)], mask=mask) for name in names
            ]
    return LabelledImage(found, size, objects)


def _outline(shape: _Shape, size: Size) -> list[tuple[float, float]]:
    """In pixels. A rectangle turns clockwise about its first corner."""
    down, across = size[0] / 100, size[1] / 100
    if shape.points:
        return [(x * across, y * down) for x, y in shape.points]
    given = (shape.x, shape.y, shape.width, shape.height)
    if given == (None,) * 4 and not shape.rectanglelabels:
        return []
    x, y, width, height = (math.nan if value is None else value for value in given)
    angle = math.radians((shape.rotation or 0) % 360)
    cos, sin = math.cos(angle), math.sin(angle)
    corners = [(a * width * across, b * height * down) for a in (0, 1) for b in (0, 1)]
    return [(x * across + dx * cos - dy * sin, y * down + dx * sin + dy * cos) for dx, dy in corners]
