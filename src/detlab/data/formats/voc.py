"""PASCAL VOC: the official years, alone or together, and labelling tools' exports."""

import logging
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from detlab.data.folders import DatasetFiles
from detlab.data.formats import imagenet_det
from detlab.data.formats.assembly import Assembly, LabelledImage
from detlab.data.formats.layout import Layout
from detlab.data.formats.xml_splits import ImageList, XmlDataset, annotation_files
from detlab.data.locating import folder_of, name_of, stem_of
from detlab.data.split_names import is_plain
from detlab.data.table import Annotations
from detlab.data.text import first_bytes, read_lines, reading

log = logging.getLogger(__name__)

_CORNER_BELOW_ONE = re.compile(rb"<[xy]min>\s*(-|0*[.,]|0+\s*<)")
_LIST_FOLDER = re.compile(r"/imagesets(/main)?$", re.IGNORECASE)
_PRESENCE_FLAG = re.compile(rb"[^\n]*[ \t](-1|0|1)\s*(\n|$)")


def recognises(files: DatasetFiles) -> bool:
    return bool(annotation_files(files)) and not imagenet_det.recognises(files)


def find_splits(files: DatasetFiles, *, origin: Literal["auto", 0, 1] = "auto") -> Layout:
    """`origin` is the number of the first pixel: 1 in the official files, 0 in many tools'."""
    xml_files = annotation_files(files) or files.labels(".xml")
    if not xml_files:
        raise files.lacks("VOC annotations (one XML file for each image)")
    first_pixel = cache(lambda: _guess_origin(xml_files) if origin == "auto" else origin)

    def tabulate(assembly: Assembly, images: list[LabelledImage]) -> Annotations:
        # Pixels 1 to W, both included, span 0 to W.
        for box in (each.box for image in images for each in image.objects):
            box[0] -= first_pixel()
            box[1] -= first_pixel()
        return replace(assembly.table_of(images), protocol="voc")

    layout = XmlDataset(files, xml_files, tabulate, empty_images_have_xml=True).layout(_image_sets(files))

    def every_year(split: str) -> str | None:
        return "+".join(name for name in layout.splits if re.fullmatch(rf"20\d\d_{split}", name)) or None

    if every_year("trainval") and "2007_test" in layout.splits:
        return replace(layout, train=every_year("trainval"), val="2007_test")
    return replace(layout, train=every_year("train"))


def _image_sets(files: DatasetFiles) -> dict[str, ImageList]:
    """The lists of images by name: `train`, or `2007_train` where there are several years."""
    texts = files.companions(".txt")
    paths = [path for path in texts if _LIST_FOLDER.search(folder_of(path))]
    # cat_train.txt says which images of train.txt hold a cat.
    paths = [path for path in paths if not ("_" in name_of(path) and _PRESENCE_FLAG.match(first_bytes(path)))]
    paths = paths or [path for path in texts if is_plain(stem_of(path)) and len(files.parts(path)) == 1]
    owners = [name_of(_LIST_FOLDER.sub("", folder_of(path))).removeprefix("VOC") for path in paths]
    lists = {}
    for owner, path in zip(owners, paths, strict=True):
        name = f"{owner}_{stem_of(path)}" if len(set(owners)) > 1 else stem_of(path)
        lists[name] = ImageList(path, [line.strip('"').replace("\\", "/") for _, line in read_lines(path)])
    return lists


def _guess_origin(xml_files: list[str]) -> int:
    """Decided for the whole dataset, so that its splits agree."""
    for path in xml_files:
        with reading(path):
            if _CORNER_BELOW_ONE.search(Path(path).read_bytes()):
                log.info("%s has a corner below 1, so pixels are counted from 0 (data.origin=0).", path)
                return 0
    return 1
