"""Splits of a dataset with one XML file for each image: by lists of images, or else by folders."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, LabelledImage
from detlab.data.formats.layout import Layout, Split
from detlab.data.formats.voc_xml import is_annotation, read_annotation
from detlab.data.images import IMAGE_SUFFIXES
from detlab.data.locating import folder_of, name_of, shared_length, stem_key, stem_of
from detlab.data.problems import in_no_split
from detlab.data.split_names import ALL, role_of
from detlab.data.table import Annotations


@dataclass(frozen=True)
class ImageList:
    file: str
    entries: list[str]  # images as the list spells them


@dataclass(frozen=True)
class XmlDataset:
    files: DatasetFiles
    xml_files: list[str]
    tabulate: Callable[[Assembly, list[LabelledImage]], Annotations]
    empty_images_have_xml: bool

    def layout(self, lists: Mapping[str, ImageList]) -> Layout:
        lists = {name: each for name, each in lists.items() if each.entries}
        if not lists:
            by_folder = self.files.by_split(self.xml_files)
            return Layout({name: self._of_folders(name, paths) for name, paths in by_folder.items()})
        splits = {name: self._of_list(name, each) for name, each in lists.items()}
        listed = {_key(entry) for each in lists.values() for entry in each.entries}
        problems = tuple(in_no_split(paths[0]) for key, paths in self._by_stem.items() if key not in listed)
        every_image = partial(self._read_everything, [lists[name] for name in lists if splits[name].labelled])
        return Layout(
            {**splits, ALL: Split(every_image, str(self.files.label_root))}, problems, complete=True
        )

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self.xml_files:
            index[stem_key(stem_of(path))].append(path)
        return dict(index)

    def _of_folders(self, name: str, xml_files: list[str]) -> Split:
        return Split(partial(self._read_folders, name, xml_files), folder_of(xml_files[0]))

    def _of_list(self, name: str, images: ImageList) -> Split:
        # The publishers hold back the labels of their test images, or of most of them.
        known = sum(_key(entry) in self._by_stem for entry in images.entries)
        labelled = role_of(name) != "test" or known > len(images.entries) / 2
        return Split(partial(self._read_list, name, images, labelled), images.file, labelled)

    def _read_list(self, name: str, images: ImageList, labelled: bool) -> Annotations:
        assembly = Assembly(self.files, name)
        xml_of = {entry: self._xml_of(entry, images.file) if labelled else None for entry in images.entries}
        bare = [entry for entry, xml_file in xml_of.items() if not xml_file]
        if labelled and len(bare) == len(xml_of):
            message = f"None of the images in {images.file} has an XML file; check data.annotations."
            assembly.note("missing_labels", images.file, message, fatal=True)
        elif labelled and self.empty_images_have_xml:
            for entry in bare:
                message = f"{images.file} lists {entry}, which has no XML file and so counts as empty."
                assembly.note("missing_labels", images.file, message)
        return replace(self._read(assembly, xml_of), labelled=labelled)

    def _read_everything(self, lists: list[ImageList]) -> Annotations:
        bare = {entry: None for each in lists for entry in each.entries if _key(entry) not in self._by_stem}
        return self._read(Assembly(self.files), {path: path for path in self.xml_files} | bare)

    def _read_folders(self, name: str, xml_files: list[str]) -> Annotations:
        assembly = Assembly(self.files, name)
        table = self._read(assembly, {path: path for path in xml_files})
        # An image beside the labelled ones may be empty or just not done yet, so it is not trusted as either.
        used = {table.images.name(index) for index in range(len(table))}
        folders = set(map(folder_of, used))
        for path in self.files.images.paths:
            if folder_of(path) in folders and path not in used and _key(path) not in self._by_stem:
                assembly.note("missing_labels", path, f"The image {path} has no XML file, and is not used.")
        return replace(table, problems=tuple(assembly.problems))

    def _read(self, assembly: Assembly, xml_of: Mapping[str, str | None]) -> Annotations:
        def read(entry: str) -> LabelledImage:
            if xml_file := xml_of[entry]:
                return read_annotation(xml_file).located(assembly)
            return LabelledImage(*assembly.locate([entry], str(self.files.label_root)))

        return self.tabulate(assembly, assembly.each(xml_of, read))

    def _xml_of(self, entry: str, list_file: str) -> str | None:
        """Among namesakes: the one in the folders that the entry names, then the one nearest the list."""
        namesakes = self._by_stem.get(_key(entry), [])
        if len(namesakes) < 2:
            return next(iter(namesakes), None)
        written, near = folder_of(entry).split("/")[::-1], list_file.split("/")

        def fit(path: str) -> tuple[int, bool, int]:
            parts = folder_of(path).split("/")
            in_split = stem_of(list_file) in self.files.parts(path)
            return shared_length(parts[::-1], written), in_split, shared_length(parts, near)

        return max(sorted(namesakes, key=len), key=fit)


def annotation_files(files: DatasetFiles) -> list[str]:
    """The XML files in folders that hold annotations, so that a damaged one is not passed over."""
    folders = [list(paths) for _, paths in groupby(sorted(files.labels(".xml"), key=folder_of), folder_of)]
    return sorted(path for paths in folders if any(map(is_annotation, paths[:20])) for path in paths)


def _key(entry: str) -> str:
    return stem_key(stem_of(entry) if entry.lower().endswith((*IMAGE_SUFFIXES, ".xml")) else name_of(entry))
