"""ImageNet's detection task (ILSVRC DET): VOC's XML, with pixels counted from 0 and WordNet ids for names."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, LabelledImage, distinct_names
from detlab.data.formats.layout import Layout
from detlab.data.formats.xml_splits import ImageList, XmlDataset, annotation_files
from detlab.data.locating import folder_of, name_of, stem_of
from detlab.data.split_names import role_of
from detlab.data.table import Annotations, Classes
from detlab.data.text import first_bytes, read_lines
from detlab.errors import DetlabError

_WORDNET_NAME = re.compile(rb"<name>\s*n\d{8}\s*<")


def recognises(files: DatasetFiles) -> bool:
    sample = annotation_files(files)[:20]
    return any("DET" in files.parts(path) or _WORDNET_NAME.search(first_bytes(path)) for path in sample)


def find_splits(files: DatasetFiles) -> Layout:
    xml_files = annotation_files(files) or files.labels(".xml")
    # The localisation and video tasks unpack into the same tree.
    xml_files = [path for path in xml_files if "/DET/" in path] or xml_files
    if not xml_files:
        raise files.lacks("ImageNet annotations (one XML file for each image)")
    lists = _image_lists(files)
    return XmlDataset(files, xml_files, partial(_tabulate, lists), empty_images_have_xml=False).layout(lists)


def _image_lists(files: DatasetFiles) -> dict[str, ImageList]:
    """train.txt and its kind. Older releases have a training list for each class: train_1.txt and on."""
    paths = [path for path in files.companions(".txt") if name_of(folder_of(path)) in ("DET", "det_lists")]
    names = set(map(stem_of, paths))
    parts = defaultdict(list)
    for path in paths:
        whole = re.sub(r"(_pos|_neg|_partial)?_\d{1,3}$", "", stem_of(path))
        if role_of(whole) and (whole == stem_of(path) or whole not in names):
            parts[whole].append(path)
    return {
        name: ImageList(
            paths[0], list({line.split()[0]: 0 for path in paths for _, line in read_lines(path)})
        )
        for name, paths in parts.items()
    }


def _tabulate(lists: dict[str, ImageList], assembly: Assembly, images: list[LabelledImage]) -> Annotations:
    for image in images:
        for box in (each.box for each in image.objects):
            # The last pixel is included. A file whose box ends at the image's edge has allowed for that.
            for corner, side in ((2, image.size[1]), (3, image.size[0])):
                box[corner] += box[corner] != side
    name_of_id, map_file = _class_map(assembly.files)
    if name_of_id:
        strays = Counter(
            each.name for image in images for each in image.objects if each.name not in name_of_id
        )
        for stray, count in strays.items():
            assembly.note(
                "unknown_class", map_file, f"{map_file} lacks {stray}, so its {count} boxes are left out."
            )
        images = [replace(i, objects=[each for each in i.objects if each.name in name_of_id]) for i in images]
    table = assembly.table_of(images, list(name_of_id))
    ids = table.classes.names
    classes = Classes(distinct_names([name_of_id.get(each, each) for each in ids], map_file), ids)
    table = replace(table, classes=classes, protocol="imagenet")
    if assembly.split == "val" and "val" in lists:
        return replace(table, blacklist=_blacklist(assembly.files, lists["val"], table))
    return table


def _class_map(files: DatasetFiles) -> tuple[dict[str, str], str]:
    path = next((path for path in files.companions(".txt") if name_of(path) == "map_det.txt"), "")
    return {wordnet_id: name for wordnet_id, _, name in _rows(path, 3)} if path else {}, path


def _blacklist(files: DatasetFiles, val: ImageList, table: Annotations) -> NDArray[np.int32] | None:
    """The images, by their number in val.txt, that the devkit finds too ambiguous to score for a class."""
    paths = [path for path in files.companions(".txt") if path.endswith("det_validation_blacklist.txt")]
    if not paths:
        return None
    row_of_stem = {stem: row for row, stem in enumerate(table.image_ids)}
    row_of = {index: row_of_stem.get(name_of(entry)) for entry, index in _rows(val.file, 2)}
    label_of = {wordnet_id: label for label, wordnet_id in enumerate(table.classes.ids)}
    pairs = [(row_of.get(index), label_of.get(wordnet_id)) for index, wordnet_id in _rows(paths[-1], 2)]
    return np.array([pair for pair in pairs if None not in pair], np.int32).reshape(-1, 2)


def _rows(path: str, width: int) -> list[list[str]]:
    rows = []
    for line_number, line in read_lines(path):
        rows.append(line.split(maxsplit=width - 1))
        if len(rows[-1]) != width:
            raise DetlabError(
                f"{path}, line {line_number}, does not have {width} columns; restore the devkit's."
            )
    return rows
