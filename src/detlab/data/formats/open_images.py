"""Open Images V4 to V7 and its challenge: CSV files of boxes and of verified image-level labels."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, Columns
from detlab.data.formats.layout import Layout, Split
from detlab.data.formats.open_images_classes import description_files, read_vocabulary
from detlab.data.images import upright_size
from detlab.data.locating import folder_of, name_of, stem_of
from detlab.data.problems import ImageError, in_no_split
from detlab.data.sheets import Sheet, sheet_with
from detlab.data.split_names import UNNAMED, role_of, split_in
from detlab.data.table import Annotations, Classes
from detlab.errors import DetlabError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_BOX_COLUMNS = ("ImageID", "LabelName", "XMin", "XMax", "YMin", "YMax")
_LABEL_COLUMNS = ("ImageID", "LabelName", "Confidence")


class _Numbering:
    """Numbers the strings of a column in order of first appearance."""

    def __init__(self) -> None:
        self._number_of: dict[str, int] = defaultdict(count().__next__)

    def __call__(self, column: NDArray[Any]) -> NDArray[np.int32]:
        # An image's rows come together, and comparing neighbours is quicker than a look-up among millions.
        starts = np.ones(len(column), bool)
        starts[1:] = column[1:] != column[:-1]
        numbers = np.fromiter(map(self._number_of.__getitem__, map(str.strip, column[starts])), np.int32)
        return numbers[starts.cumsum() - 1]

    def strings(self) -> list[str]:
        return list(self._number_of)


def recognises(files: DatasetFiles) -> bool:
    described = any("description" in name_of(path) for path in description_files(files))
    return described or any(sheet_with(path, *_BOX_COLUMNS) for path in files.labels(".csv"))


def find_splits(files: DatasetFiles) -> Layout:
    sheets = _sheets(files.labels(".csv"), _BOX_COLUMNS, "" if files.label_root.is_file() else "bbox")
    if not sheets:
        raise files.lacks("Open Images boxes (a CSV file such as train-annotations-bbox.csv)")
    names = [_split_name(files, sheet.path) for sheet in sheets]
    splits = {}
    for name, sheet in zip(names, sheets, strict=True):
        own_name = name if names.count(name) == 1 else "/".join(files.parts(sheet.path))[: -len(".csv")]
        splits[own_name] = Split(partial(_read, files, name, sheet, len(sheets) == 1), sheet.path)
    return Layout(splits)


def _sheets(paths: list[str], columns: tuple[str, ...], telling_word: str) -> list[Sheet]:
    """The files with these columns. One with the `telling_word` in its name must have them."""
    sheets = []
    for path in paths:
        if sheet := sheet_with(path, *columns):
            sheets.append(sheet)
        elif telling_word in name_of(path):
            raise DetlabError(f"{path} has no header with {', '.join(columns)}; add it, and save as UTF-8.")
    return sheets


def _split_name(files: DatasetFiles, path: str) -> str:
    return split_in(re.split(r"[\W_]+", stem_of(path))) or split_in(files.parts(path)[:-1]) or UNNAMED


def _read(files: DatasetFiles, split: str, sheet: Sheet, is_only_split: bool) -> Annotations:
    if not files.images.paths:
        raise files.no_images()
    image_numbers, class_numbers = _Numbering(), _Numbering()
    image, labels, boxes, crowd = _read_boxes(sheet, image_numbers, class_numbers)
    vocabulary = read_vocabulary(files, challenge="challenge" in name_of(sheet.path))
    classes = vocabulary.classes(class_numbers.strings())
    label_of = {each: label for label, each in enumerate(classes.ids)}
    labels = np.array([label_of[each] for each in class_numbers.strings()], np.int32)[labels]
    verified = _read_verified(files, split, classes, image_numbers)

    assembly = Assembly(files, split)
    listed = image_numbers.strings()
    paths = [files.images.find(image_id, sheet.path, split) for image_id in listed]
    if absent := [image_id for image_id, path in zip(listed, paths, strict=True) if not path]:
        message = f"{sheet.path} labels {len(absent):,} images that are not here, such as {absent[0]}"
        if len(absent) == len(listed):
            raise DetlabError(f"{message}; set data.images to their folder.")
        # Few people download all of Open Images, so this is a subset and not damage.
        assembly.note("subset", sheet.path, f"{message}; they are not used.")
    for path in _without_rows(assembly, paths, is_only_split):
        listed.append(stem_of(path))
        paths.append(path)

    sizes = _measure(paths, assembly)
    present = sizes[:, 0] > 0
    row_of = np.cumsum(present, dtype=np.int32) - 1
    if not (keep := present[image]).all():
        image, labels, boxes, crowd = image[keep], labels[keep], boxes[keep], crowd[keep]
    for corner in range(4):
        boxes[:, corner] *= sizes[image, 1 - corner % 2]
    if verified is not None:
        verified = verified[present[verified[:, 0]]]
        verified[:, 0] = row_of[verified[:, 0]]
    rows = np.flatnonzero(present).tolist()
    columns = Columns(row_of[image], boxes, labels, crowd=crowd)
    table = assembly.table(
        classes, [listed[r] for r in rows], [paths[r] or "" for r in rows], sizes[present], columns
    )
    return replace(table, protocol="open_images", verified=verified, ancestors=vocabulary.ancestors(classes))


def _read_boxes(sheet: Sheet, image_numbers: _Numbering, class_numbers: _Numbering) -> list[NDArray[Any]]:
    """Image numbers, class numbers, corners as fractions, and which boxes are groups."""
    wanted = {"imageid": str, "labelname": str, "isgroupof": float} | dict.fromkeys(_CORNERS, float)
    wanted = {name: kind for name, kind in wanted.items() if name in sheet.columns}
    parts = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty((0, 4)), np.empty(0, bool))]
    for rows in sheet.chunks(wanted):
        boxes = np.stack([rows[corner] for corner in _CORNERS], axis=1)
        if (far := np.abs(boxes - 0.5) > 1).any():
            image_id = rows["imageid"][far.any(axis=1)][0]
            raise DetlabError(
                f"{sheet.path} has the coordinate {boxes[far][0]:g} for {image_id}; "
                "write fractions of the image, from 0 to 1, not pixels."
            )
        crowd = rows["isgroupof"] == 1 if "isgroupof" in wanted else np.zeros(len(rows), bool)
        parts.append((image_numbers(rows["imageid"]), class_numbers(rows["labelname"]), boxes, crowd))
    if "" in (*class_numbers.strings(), *image_numbers.strings()):
        raise DetlabError(f"{sheet.path} has a box without an ImageID or LabelName; fill it in.")
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _read_verified(
    files: DatasetFiles, split: str, classes: Classes, image_numbers: _Numbering
) -> NDArray[np.int32] | None:
    paths = [path for path in files.companions(".csv") if "machine" not in name_of(path)]
    paths = [path for path in paths if role_of(_split_name(files, path)) == role_of(split)]
    sheets = [each for each in _sheets(paths, _LABEL_COLUMNS, "imagelabels") if "xmin" not in each.columns]
    if not sheets:
        return None
    sheet = max(sheets, key=lambda sheet: "boxable" in name_of(sheet.path))
    label_of = {each: label for label, each in enumerate(classes.ids)}
    parts = [np.empty((0, 3), np.int32)]
    for rows in sheet.chunks({"imageid": str, "labelname": str, "confidence": float}):
        labels = np.array([label_of.get(each.strip(), -1) for each in rows["labelname"]], np.int32)
        # Anything between 0 and 1 is a machine's guess; classes without boxes can't be scored.
        keep = (labels >= 0) & np.isin(rows["confidence"], (0, 1))
        columns = (image_numbers(rows["imageid"][keep]), labels[keep], rows["confidence"][keep])
        parts.append(np.stack(columns, axis=1).astype(np.int32))
    return np.concatenate(parts)


def _without_rows(assembly: Assembly, found: list[str | None], is_only_split: bool) -> list[str]:
    """The images without objects: those in the split's own folders that no row mentions."""
    files, known, role = assembly.files, set(filter(None, found)), role_of(assembly.split)
    folders = set(map(folder_of, known))
    own = {each for each in folders if role == (files.role_of_folder(each) or role_of(name_of(each)))}
    if is_only_split and not role:
        own = folders
    unlisted = [path for path in files.images.paths if path not in known and folder_of(path) in folders]
    if is_only_split:
        assembly.problems.update((in_no_split(path), None) for path in unlisted if folder_of(path) not in own)
    return [path for path in unlisted if folder_of(path) in own]


def _measure(paths: list[str | None], assembly: Assembly) -> NDArray[np.int32]:
    """Zeros for an image that is absent or unreadable."""
    sizes = np.zeros((len(paths), 2), np.int32)
    for row, path in enumerate(paths):
        try:
            if path:
                sizes[row] = upright_size(path)
        except ImageError as error:
            assembly.problems[error.problem] = None
    return sizes
