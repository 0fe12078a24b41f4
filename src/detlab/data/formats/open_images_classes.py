"""Open Images' class names and hierarchy."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from detlab.data.folders import DatasetFiles
from detlab.data.locating import name_of
from detlab.data.sheets import cells_of, delimiter_of
from detlab.data.table import Classes
from detlab.data.text import read_json, read_lines
from detlab.errors import DetlabError

# Beyond this a list names all 20,000 image-level classes, of which only 600 have boxes.
_MOST_BOXABLE = 1000


class _Node(msgspec.Struct):
    LabelName: str
    Subcategory: list[_Node] = []
    Part: list[_Node] = []


@dataclass(frozen=True)
class Vocabulary:
    name_of: dict[str, str]
    above: dict[str, set[str]]  # empty where there is no hierarchy

    def classes(self, boxed: Iterable[str]) -> Classes:
        declared = list(self.name_of) if 0 < len(self.name_of) <= _MOST_BOXABLE else sorted(self.above)
        ids = (*declared, *sorted(set(boxed) - set(declared)))
        names = [self.name_of.get(each, each) for each in ids]
        uses = Counter(names)
        return Classes(
            tuple(f"{n} ({i})" if uses[n] > 1 else n for n, i in zip(names, ids, strict=True)), ids
        )

    def ancestors(self, classes: Classes) -> tuple[tuple[int, ...], ...] | None:
        label_of = {str(each): label for label, each in enumerate(classes.ids)}
        found = (sorted(label_of[a] for a in self.above.get(each, ()) if a in label_of) for each in label_of)
        return tuple(map(tuple, found)) if self.above else None


def description_files(files: DatasetFiles) -> list[str]:
    """The lists of class names, the narrowest first."""
    paths = [
        path
        for path in files.companions(".csv")
        if "descri" in name_of(path) or name_of(path) == "classes.csv"
    ]
    return sorted(paths, key=lambda path: "boxable" not in name_of(path))


def read_vocabulary(files: DatasetFiles, challenge: bool) -> Vocabulary:
    """The challenge's 500 classes have a list and a hierarchy of their own."""

    def first(paths: list[str]) -> list[str]:
        return sorted(paths, key=lambda path: ("challenge" in name_of(path)) != challenge)[:1]

    names = next(map(_read_names, first(description_files(files))), {})
    hierarchies = first([path for path in files.companions(".json") if "hierarchy" in name_of(path)])
    return Vocabulary(names, next(map(read_ancestors, hierarchies), {}))


def read_ancestors(path: str) -> dict[str, set[str]]:
    """For each id in a hierarchy file, all those above it."""
    above: dict[str, set[str]] = defaultdict(set)
    root = read_json(path, _Node, "an Open Images class hierarchy")
    # A part is not a kind of its whole: a wheel is no car.
    pending = [(child, {root.LabelName}) for child in root.Subcategory]
    while pending:
        node, ancestors = pending.pop()
        above[node.LabelName] |= ancestors - {node.LabelName}
        pending += [(child, ancestors | {node.LabelName}) for child in node.Subcategory]
        pending += [(part, set()) for part in node.Part]
    # A class can hang in several places, with its own children listed under only one.
    return {each: near.union(*(above.get(a, ()) for a in near)) - {each} for each, near in above.items()}


def _read_names(path: str) -> dict[str, str]:
    """The file may have no header, so ids are known by their form, /m/01yrx; other ids come first in a row."""
    lines = read_lines(path)
    delimiter = delimiter_of("".join(line for _, line in lines))
    rows = {number: [cell for cell in cells_of(line, delimiter) if cell] for number, line in lines}
    if with_ids := {number: row for number, row in rows.items() if any(cell[0] == "/" for cell in row)}:
        rows = {number: sorted(row, key=lambda cell: cell[0] != "/") for number, row in with_ids.items()}
    for number, row in rows.items():
        if len(row) == 1:
            raise DetlabError(f"{path}, line {number}, should hold a class's id and name; correct it.")
    return {row[0]: row[1] for row in rows.values() if row and row[0].lower() not in ("labelname", "label")}
