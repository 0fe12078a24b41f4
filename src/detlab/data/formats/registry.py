"""The table of formats. Another package adds one with an entry point in the group `detlab.formats`."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, Protocol, cast

from detlab.data.folders import DatasetFiles
from detlab.data.formats.layout import Layout
from detlab.errors import DetlabError, suggest

_BUILT_IN = ("coco", "voc", "yolo", "open_images", "imagenet_det", "cityscapes", "label_studio", "shapes")


class Format(Protocol):
    """A module with these two functions."""

    def recognises(self, files: DatasetFiles) -> bool:
        """Whether the files look like this format, judged quickly."""

    def find_splits(self, files: DatasetFiles, **options: Any) -> Layout:
        """Its keyword-only parameters are the format's own settings under `data`."""


def format_names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *entry_points(group="detlab.formats").names]))


def format_named(name: str) -> Format:
    if name in _BUILT_IN:
        return cast(Format, import_module(f"detlab.data.formats.{name}"))
    for entry in entry_points(group="detlab.formats", name=name):
        return entry.load()
    raise DetlabError(f"'{name}' is not a dataset format; {suggest(name, format_names())}")


def recognise(files: DatasetFiles) -> str:
    fitting = [f"data={name}" for name in format_names() if format_named(name).recognises(files)]
    if len(fitting) > 1:
        raise DetlabError(f"{files.label_root} fits several formats; choose {' or '.join(fitting)}.")
    if not fitting:
        raise DetlabError(
            f"{files.label_root} holds no labels in a known format; check the path, "
            "or name the format (such as data=coco) to learn what it lacks."
        )
    return fitting[0].removeprefix("data=")
