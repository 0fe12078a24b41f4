"""Cityscapes' instances, from its maps of instance ids or else from the polygons that those were drawn from.

A box is the extent of what is in view, as in the instance benchmark, and a group of objects is a crowd.
"""

import re
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, LabelledImage, Object, distinct_names
from detlab.data.formats.layout import Layout, Split
from detlab.data.images import MAX_PIXELS, opened
from detlab.data.locating import folder_of, name_of
from detlab.data.masks import box_of, compress
from detlab.data.problems import ImageError
from detlab.data.split_names import role_of
from detlab.data.table import Annotations
from detlab.data.text import read_json, read_lines
from detlab.errors import DetlabError

CLASSES = {
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_PER_CLASS = (
    1000  # a pixel holds 1000 x class + instance, or just the class where instances are not told apart
)
_LABEL_FILE = re.compile(r"_gt(Fine|Coarse)_(instanceIds\.png|polygons\.json)$")


class _Outline(msgspec.Struct):
    label: str
    polygon: list[tuple[float, float]]
    deleted: bool = False


class _Polygons(msgspec.Struct):
    imgHeight: int
    imgWidth: int
    objects: list[_Outline]


def recognises(files: DatasetFiles) -> bool:
    return bool(_label_files(files))


def find_splits(files: DatasetFiles) -> Layout:
    if not (paths := _label_files(files)):
        raise files.lacks("Cityscapes labels (*_gtFine_instanceIds.png or *_gtFine_polygons.json)")
    classes = _classes(files)
    splits = {}
    for name, own in files.by_split(paths).items():
        # The official test files mark only the ego vehicle and the image's border.
        labelled = role_of(name) != "test" or any(
            _objects(_instance_map(p, classes), classes) for p in own[:5]
        )
        splits[name] = Split(partial(_read, files, name, own, classes, labelled), folder_of(own[0]), labelled)
    return Layout(splits)


def _label_files(files: DatasetFiles) -> list[str]:
    """One for each image: the map before the polygons, and coarse labels only where none are fine."""
    paths = [path for path in files.labels(".json") + files.labels(".png") if _LABEL_FILE.search(path)]
    paths = [path for path in paths if "_gtFine_" in name_of(path)] or paths
    return sorted({_LABEL_FILE.sub("", path): path for path in paths}.values())


def _classes(files: DatasetFiles) -> dict[int, str]:
    """CVAT's export numbers its own classes, by their lines in label_colors.txt."""
    for path in files.companions(".txt"):
        if name_of(path) == "label_colors.txt":
            names = distinct_names([line.split(maxsplit=3)[-1] for _, line in read_lines(path)], path)
            own = {number: name for number, name in enumerate(names) if name != "background"}
            return CLASSES if CLASSES.items() <= own.items() else own
    return CLASSES


def _read(
    files: DatasetFiles, split: str, paths: list[str], classes: dict[int, str], labelled: bool
) -> Annotations:
    assembly = Assembly(files, split)

    def read(path: str) -> LabelledImage:
        instances, stem = _instance_map(path, classes), _LABEL_FILE.sub("", name_of(path))
        height, width = instances.shape
        found = assembly.locate([f"{stem}_leftImg8bit.png", f"{stem}.png"], path, (height, width))
        return LabelledImage(*found, _objects(instances, classes))

    table = assembly.table_of(assembly.each(paths, read, threads=True), list(classes.values()))
    return replace(table, labelled=labelled)


def _instance_map(path: str, classes: dict[int, str]) -> NDArray[np.integer]:
    if path.endswith(".json"):
        return _draw(read_json(path, _Polygons, "a Cityscapes polygon file"), classes, path)
    try:
        with opened(path) as image:
            instances = np.asarray(image)
    except ImageError as error:  # labels, which data.skip_unreadable must not pass over
        raise DetlabError(str(error)) from None
    if instances.ndim != 2:
        raise DetlabError(f"{path} is a colour image and not a map of instance ids; restore the original.")
    return instances


def _draw(content: _Polygons, classes: dict[int, str], path: str) -> NDArray[np.integer]:
    """Each polygon covers those before it."""
    height, width = content.imgHeight, content.imgWidth
    if min(height, width) <= 0 or height * width > MAX_PIXELS:
        raise DetlabError(f"{path} gives the size {width}x{height}; correct it.")
    number_of = {name: number for number, name in classes.items()}
    canvas = Image.new("I", (width, height))
    draw = ImageDraw.Draw(canvas)
    drawn = dict.fromkeys(number_of, 0)
    for outline in content.objects:
        if outline.deleted or outline.label == "license plate" or len(outline.polygon) < 2:
            continue
        value = number_of.get(outline.label.removesuffix("group"), 0)
        if outline.label in number_of:
            value = value * _PER_CLASS + drawn[outline.label]
            drawn[outline.label] += 1
        draw.polygon(outline.polygon, fill=value)
    return np.asarray(canvas)


def _objects(instances: NDArray[np.integer], classes: dict[int, str]) -> list[Object]:
    """Every instance's run lengths come from one pass over the map, however many there are."""
    height, width = instances.shape
    changes = np.flatnonzero(instances[1:] != instances[:-1])
    rows, columns = np.divmod(changes, width)
    tops = np.flatnonzero(instances[0, 1:] != instances[-1, :-1]) + 1
    starts = np.sort(np.concatenate([[0], columns * height + rows + 1, tops * height]))
    ends = np.pad(starts[1:], (0, 1), constant_values=height * width)
    values = instances[starts % height, starts // height]
    objects = []
    for value in np.unique(values).tolist():
        if name := classes.get(value if value < _PER_CLASS else value // _PER_CLASS):
            edges = np.stack([starts[values == value], ends[values == value]], axis=1).ravel()
            counts = np.diff(edges, prepend=0, append=height * width).tolist()
            rle = compress(counts if counts[-1] else counts[:-1], height, width)
            x, y, across, down = box_of(rle, height, width)
            mask = msgspec.json.encode({"size": [height, width], "counts": rle.decode()})
            box = [x, y, x + across, y + down]
            objects.append(Object(name, box, crowd=value < _PER_CLASS, mask=mask, area=sum(counts[1::2])))
    return objects
