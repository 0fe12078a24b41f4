"""Which of a model's classes are which of a dataset's, where their names differ."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from detlab.data.table import Classes, Id
from detlab.errors import DetlabError, suggest

COCO_TO_VOC = {
    "airplane": "aeroplane",
    "motorcycle": "motorbike",
    "couch": "sofa",
    "tv": "tvmonitor",
    "potted plant": "pottedplant",
    "dining table": "diningtable",
}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


_SYNONYMS = {_plain(coco): voc for coco, voc in COCO_TO_VOC.items()}


def _meaning(name: str) -> str:
    return _SYNONYMS.get(_plain(name), _plain(name))


@dataclass(frozen=True)
class ClassMap:
    """The user's pairs come first, then equal names, and then names that differ in case, in spaces or as VOC's do."""

    model: Classes
    typed: Mapping[str, str]  # from the model's name to the data's
    only_shared: bool = False  # whether the model's classes that the data lacks go unscored

    def __post_init__(self) -> None:
        for name in self.typed:
            if name not in self.model.names:
                raise DetlabError(
                    f"class_map names '{name}', which the weights don't know; {suggest(name, self.model.names)}"
                )

    def translated(self, data: Sequence[str]) -> list[str]:
        """The data's name for each of the model's classes, or else its own."""
        for name in self.typed.values():
            if name not in data:
                raise DetlabError(f"class_map names '{name}', which the data lacks; {suggest(name, data)}")
        names = [self.typed.get(name, name) for name in self.model.names]
        unclaimed = {_meaning(name): name for name in data if name not in names}
        return [name if name in data else unclaimed.pop(_meaning(name), name) for name in names]

    def scored(self, data: Classes) -> Classes:
        """The model's classes as the data calls them."""
        ids: dict[str, Id] = {}
        for name, own_id in zip(self.translated(data.names), self.model.ids, strict=True):
            if name in data.names or not self.only_shared:
                ids.setdefault(name, own_id)
        return Classes(tuple(ids), tuple(ids.values()))

    def labels(self, data: Classes) -> list[int | None]:
        """The data's label for each of the model's."""
        label_of = {name: label for label, name in enumerate(data.names)}
        return [label_of.get(name) for name in self.translated(data.names)]

    def origins(self, data: Classes) -> list[int | None]:
        """The model's label for each of the data's. Of several, it is the user's first."""
        labels = self.labels(data)
        order = [*map(self.model.names.index, self.typed), *range(len(labels))]
        first = {labels[own]: own for own in reversed(order)}
        return [first.get(label) for label in range(len(data))]
