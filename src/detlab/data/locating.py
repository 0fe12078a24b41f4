"""Finding the image that a label means, on whichever machine the label was written."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

from detlab.data.images import IMAGE_SUFFIXES
from detlab.data.split_names import role_of, split_in
from detlab.errors import DetlabError

# Folders of pictures that are named after the images, and are not the images.
_DRAWN_LABELS = {"segmentationclass", "segmentationobject", "segmentationclassaug", "gtfine"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    name = name_of(path)
    return name.rpartition(".")[0] or name


def shared_length(first: list[str], second: list[str]) -> int:
    """How many items the two lists begin with in common."""
    pairs = zip(first, second, strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))


class ImageFinder:
    """Looks images up by file name, and tells namesakes apart by their folders."""

    def __init__(self, paths: list[str], root: Path | None) -> None:
        self.paths = paths
        self.root = root
        self._depth = len(root.as_posix().rstrip("/").split("/")) if root else 0
        self._rank_folder: Callable[..., tuple[int, ...] | None] = cache(self._rank)

    def find(self, written: str, label_file: str = "", split: str = "") -> str | None:
        """The file for a path as `label_file` spells it, with or without its suffix."""
        written_folder, _, name = written.strip().replace("\\", "/").rpartition("/")
        stem = stem_of(name) if name.lower().endswith(IMAGE_SUFFIXES) else name
        namesakes = self._by_stem.get(stem_key(stem)) or self._by_stem.get(before_upload(stem)) or []
        label_folder = folder_of(label_file)
        if isinstance(namesakes, str):
            return (
                namesakes
                if self._rank_folder(folder_of(namesakes), written_folder, label_folder, split)
                else None
            )
        ranked = []
        for path in namesakes:
            folder, _, found = path.rpartition("/")
            if rank := self._rank_folder(folder, written_folder, label_folder, split):
                ranked.append(((*rank, found == name, found.lower() == name.lower(), stem in found), path))
        if len(ranked) > 1:
            ranked.sort(reverse=True)
            if ranked[0][0] == ranked[1][0] and not Path(ranked[0][1]).samefile(ranked[1][1]):
                raise DetlabError(
                    f"'{written}' in {label_file} could be {ranked[1][1]} or {ranked[0][1]}; "
                    "set data.images to the right folder, or rename one."
                )
        return ranked[0][1] if ranked else None

    def expected(self, written: str) -> str:
        """What to call an image that was not found."""
        return (self.root / written).as_posix() if self.root else written

    @cached_property
    def photographs(self) -> list[str]:
        """The images, without the pictures of masks that lie beside some datasets."""
        return [path for path in self.paths if not self._is_drawn(folder_of(path))]

    @cached_property
    def _by_stem(self) -> dict[str, str | list[str]]:
        # A list only where there are namesakes: millions of lists would cost more than the labels do.
        index: dict[str, str | list[str]] = {}
        for path in self.paths:
            known = index.setdefault(key := stem_key(stem_of(path)), path)
            if isinstance(known, list):
                known.append(path)
            elif known is not path:
                index[key] = [known, path]
        return index

    @cached_property
    def _folders(self) -> set[str]:
        return set(map(folder_of, self.paths))

    @cached_property
    def _folder_names(self) -> set[str]:
        return {name_of(folder).lower() for folder in self._folders}

    @cached_property
    def _roles(self) -> set[str | None]:
        return {role_of(self._split_of(folder)) for folder in self._folders}

    def _split_of(self, folder: str) -> str:
        return split_in(folder.split("/")[self._depth :]) or ""

    def _is_drawn(self, folder: str) -> bool:
        return not _DRAWN_LABELS.isdisjoint(folder.lower().split("/")[self._depth :])

    def _rank(self, folder: str, written: str, label_folder: str, split: str) -> tuple[int, ...] | None:
        """How well a folder fits, higher first; None where a namesake in it must be another image."""
        parts, label_parts = folder.lower().split("/"), label_folder.lower().split("/")
        as_written = shared_length(parts[::-1], written.lower().split("/")[::-1])
        own_split = self._split_of(folder)
        role, wanted = role_of(own_split), role_of(split)
        other_split = role and wanted and role != wanted and wanted in self._roles
        if not as_written and (other_split or self._is_drawn(folder)):
            return None
        if not as_written and not role and name_of(written).lower() in self._folder_names:
            return None
        return (
            not other_split,
            as_written,
            bool(split) and own_split.lower() == split.lower(),
            shared_length(parts, label_parts),
            shared_length(parts[::-1], label_parts[::-1]),
            bool(role) and role == wanted,
            any("image" in part for part in parts[self._depth :]),
            -len(parts),
        )


def stem_key(stem: str) -> str:
    """What two spellings of one file's stem have in common."""
    # macOS spells accents in file names as two characters, where label files have one.
    return (stem if stem.isascii() else unicodedata.normalize("NFC", stem)).lower().replace(" ", "_")


def before_upload(stem: str) -> str:
    """The key of a file that Label Studio has since given a random prefix."""
    return stem_key(_UPLOAD_PREFIX.sub("", unquote(stem)))
