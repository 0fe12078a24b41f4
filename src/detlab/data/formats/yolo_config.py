"""What a YOLO dataset says of itself: data.yaml, Darknet's obj.data, and lists of class names."""

from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import distinct_names
from detlab.data.locating import folder_of, name_of, shared_length
from detlab.data.split_names import role_of
from detlab.data.text import mentions, read_lines, read_text, read_yaml
from detlab.errors import DetlabError

_NAME_LISTS = ("classes.txt", "labels.txt", "_classes.txt", "classes.names")


@dataclass(frozen=True)
class Config:
    file: str = ""
    splits: dict[str, list[str]] = field(default_factory=dict)  # folders and lists of images, as written
    names: dict[int, str] = field(default_factory=dict)
    keypoint_columns: int = 0


def config_files(files: DatasetFiles) -> list[str]:
    return [path for path in files.companions(".yaml", ".yml", ".data") if mentions(path, b"names")]


def read_config(files: DatasetFiles) -> Config:
    paths = [files.label_root.as_posix()] if files.label_root.is_file() else config_files(files)
    if not paths:
        return Config()

    def remoteness(path: str) -> tuple[int, bool, bool]:
        return len(files.parts(path)), path.endswith(".data"), name_of(path) != "data.yaml"

    nearest = [path for path in paths if remoteness(path) == min(map(remoteness, paths))]
    if len(set(map(read_text, nearest))) > 1:
        raise DetlabError(
            f"Both {nearest[0]} and {nearest[1]} describe a dataset; set data.annotations to one."
        )
    path = nearest[0]
    content = _darknet(path) if path.endswith(".data") else _yaml(path)
    splits = {
        key: [value] if isinstance(value, str) else value for key, value in content.items() if role_of(key)
    }
    try:
        names = content.get("names")
        numbered = (
            names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
        )
        config = Config(
            path,
            {
                key: [place.strip() for place in places if place.strip() not in ("", "null", "~")]
                for key, places in splits.items()
            },
            dict(sorted((int(index), name.strip()) for index, name in numbered)),
            prod(map(int, content.get("kpt_shape", [0]))),
        )
    except ValueError, TypeError, AttributeError:
        raise DetlabError(
            f"{path} has an unusable entry; `names` should list the classes, and each split give paths."
        ) from None
    distinct_names(list(config.names.values()), path)
    return config


def is_name_list(path: str) -> bool:
    return path.lower().endswith((".names", ".labels")) or name_of(path).lower() in _NAME_LISTS


class ClassNames:
    """The config's names, or else the nearest list's: LabelImg keeps one per folder, in any order."""

    def __init__(self, files: DatasetFiles, config: Config) -> None:
        self._config = config
        self._lists = list(filter(is_name_list, files.companions(".names", ".labels", ".txt")))
        self.beside = cache(self._beside)

    def _beside(self, label_folder: str) -> dict[int, str]:
        if self._config.names or not self._lists:
            return self._config.names
        parts = label_folder.split("/")
        path = max(
            self._lists, key=lambda path: (shared_length(folder_of(path).split("/"), parts), -len(path))
        )
        names = [name.strip() for name in read_text(path).split("\n") if name.strip()]
        return dict(enumerate(distinct_names(names, path)))


def _yaml(path: str) -> dict[str, Any]:
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise DetlabError(f"{path} has no `names:` entry; give a YOLO data.yaml, or the folder of labels.")
    return content


def _darknet(path: str) -> dict[str, Any]:
    pairs = (line.partition("=") for _, line in read_lines(path))
    return {key.strip(): value.strip() for key, _, value in pairs}
