"""PASCAL VOC: the official years, alone or together, and what Roboflow, CVAT, Label Studio and LabelImg export."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, LabelledImage
from detlab.data.formats.layout import Layout, Split
from detlab.data.formats.voc_xml import is_annotation, read_annotation
from detlab.data.images import IMAGE_SUFFIXES
from detlab.data.locating import folder_of, name_of, shared_length, stem_of
from detlab.data.problems import Problem
from detlab.data.split_names import ALL, is_plain, role_of
from detlab.data.table import Annotations
from detlab.data.text import read_lines, reading

log = logging.getLogger(__name__)

_BELOW_ONE = re.compile(rb"<[xy]min>\s*(-|0*[.,]|0+\s*<)")
Entries = Callable[[Assembly], list[str]]
"""Gives a split's XML files, and its images that have none."""


def recognises(files: DatasetFiles) -> bool:
    return any(map(is_annotation, files.labels(".xml")[:20]))


def find_splits(files: DatasetFiles, *, origin: Literal["auto", 0, 1] = "auto") -> Layout:
    """`origin` is the number of the first pixel: 1 in the official files, 0 in many tools'."""
    xml_files = files.labels(".xml")
    if not xml_files:
        raise files.lacks("VOC annotations (one XML file for each image)")
    first_pixel = cache(lambda: _guess_origin(xml_files) if origin == "auto" else origin)

    def split(name: str, file: str, entries: Entries, labelled: bool = True) -> Split:
        return Split(partial(_read, files, name, entries, first_pixel, labelled), file, labelled)

    def of_files(name: str, paths: list[str]) -> Split:
        return split(name, folder_of(paths[0]), partial(_with_unlabelled_noted, paths))

    by_stem = defaultdict(list)
    for path in xml_files:
        by_stem[stem_of(path)].append(path)
    splits = {}
    for name, path in _image_sets(files).items():
        stems = _listed_stems(path)
        labelled = role_of(name) != "test" or all(stem in by_stem for stem in stems[:100])
        if stems:
            splits[name] = split(name, path, partial(_listed, path, stems, by_stem, labelled), labelled)
    if not splits:
        return Layout({name: of_files(name, paths) for name, paths in files.by_split(xml_files).items()})
    layout = Layout({**splits, ALL: of_files(ALL, xml_files)}, _unlisted(splits, by_stem), complete=True)
    years = [name for name in splits if re.fullmatch(r"20\d\d_trainval", name)]
    if years and "2007_test" in splits:
        return replace(layout, train="+".join(years), val="2007_test")
    trains = [name for name in splits if re.fullmatch(r"20\d\d_train", name)]
    return replace(layout, train="+".join(trains) or None)


def _image_sets(files: DatasetFiles) -> dict[str, str]:
    """The lists of images by name: `train`, or `2007_train` where there are several years."""
    texts = files.companions(".txt")
    lists = [path for path in texts if folder_of(path).lower().endswith(("/imagesets/main", "/imagesets"))]
    lists = lists or [path for path in texts if is_plain(stem_of(path))]
    # cat_train.txt, beside train.txt, says which of its images hold a cat.
    known = set(lists)
    lists = [
        path
        for path in lists
        if "_" not in name_of(path)
        or f"{folder_of(path)}/{name_of(path).rpartition('_')[2]}" not in known
        or not re.search(r"\s(-1|0|1)$", next(iter(read_lines(path)), (0, ""))[1])
    ]
    owners = [name_of(re.sub(r"(?i)/imagesets(/main)?$", "", folder_of(path))) for path in lists]
    if len(set(owners)) == 1:
        return {stem_of(path): path for path in lists}
    return {
        f"{owner.removeprefix('VOC')}_{stem_of(path)}": path
        for owner, path in zip(owners, lists, strict=True)
    }


def _listed_stems(path: str) -> list[str]:
    names = (name_of(line.replace("\\", "/")) for _, line in read_lines(path))
    suffixes = (*IMAGE_SUFFIXES, ".xml")
    return list(dict.fromkeys(stem_of(name) if name.lower().endswith(suffixes) else name for name in names))


def _listed(
    list_file: str, stems: list[str], by_stem: dict[str, list[str]], labelled: bool, assembly: Assembly
) -> list[str]:
    entries, near = [], list_file.split("/")
    for stem in stems:
        if labelled and stem in by_stem:
            entries.append(max(by_stem[stem], key=lambda path: shared_length(path.split("/"), near)))
            continue
        entries.append(stem)
        if labelled:
            message = f"{list_file} lists {stem}, which has no XML file and so counts as having no objects."
            assembly.note("missing_labels", list_file, message)
    return entries


def _unlisted(splits: dict[str, Split], by_stem: dict[str, list[str]]) -> tuple[Problem, ...]:
    listed = {stem for split in splits.values() for stem in _listed_stems(split.file)}
    unlisted = [paths[0] for stem, paths in by_stem.items() if stem not in listed]
    message = "{} of the XML files, such as {}, are in no split's list; only the split `all` has them."
    return tuple(Problem("in_no_split", path, message.format(len(unlisted), path)) for path in unlisted[:1])


def _with_unlabelled_noted(xml_files: list[str], assembly: Assembly) -> list[str]:
    """An image beside the labelled ones may be empty or just not done yet, so it is reported and not used."""
    finder = assembly.files.images
    stems = set(map(stem_of, xml_files))
    folders = {folder_of(path) for path in finder.photographs if stem_of(path) in stems}
    known = set(map(stem_of, assembly.files.labels(".xml")))
    for path in finder.photographs:
        if folder_of(path) in folders and stem_of(path) not in known:
            assembly.note(
                "missing_labels", path, f"The image {path} has no XML file of its name, and is not used."
            )
    return xml_files


def _guess_origin(xml_files: list[str]) -> int:
    """Decided for the whole dataset, so that its splits agree."""
    for path in xml_files:
        with reading(path):
            if _BELOW_ONE.search(Path(path).read_bytes()):
                log.info("%s has a corner below 1, so pixels are counted from 0 (data.origin=0).", path)
                return 0
    return 1


def _read(
    files: DatasetFiles, name: str, entries: Entries, first_pixel: Callable[[], int], labelled: bool
) -> Annotations:
    assembly = Assembly(files, name)

    def read(entry: str) -> LabelledImage:
        if entry.lower().endswith(".xml") or "/" in entry:
            return read_annotation(entry).located(assembly)
        return LabelledImage(*assembly.locate([entry], str(files.label_root)))

    images = assembly.each(entries(assembly), read)
    # Pixels 1 to W, both included, span 0 to W.
    shift = first_pixel()
    for image in images:
        for each in image.objects:
            each.box[0] -= shift
            each.box[1] -= shift
    return replace(assembly.table_of(images), protocol="voc", labelled=labelled)
