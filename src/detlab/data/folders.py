"""A dataset's files, listed once. Paths are absolute strings with forward slashes: there may be millions."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from detlab.data.images import IMAGE_SUFFIXES
from detlab.data.locating import ImageFinder, folder_of
from detlab.data.problems import MISSING_IMAGE, ImageError
from detlab.data.source import Source
from detlab.data.split_names import ALL, UNNAMED, role_of, split_in
from detlab.data.text import reading
from detlab.errors import DetlabError

MAX_DEPTH = 32

type Listing = dict[str, list[str]]
"""Paths by their lower-case suffix."""


class DatasetFiles:
    """What lies under `data.root`, `data.annotations` and `data.images`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.root = _existing("root", source.root)
        if self.root and not self.root.is_dir():
            raise DetlabError(
                f"data.root={source.root} is a file; give the dataset's folder, unpacked, "
                "or give a label file as data.annotations."
            )
        self.annotations = _existing("annotations", source.annotations, self.root)
        self.image_root = _existing("images", source.images, self.root) or self.root
        self._listings: dict[Path, Listing] = {}

    @cached_property
    def label_root(self) -> Path:
        if place := self.annotations or self.root:
            return place
        raise DetlabError("data.root has no value; set it to the dataset's folder.")

    def labels(self, suffix: str) -> list[str]:
        """The files that may hold labels. A file that the user named is taken whatever it is called."""
        if self.label_root.is_file():
            named = self.source.format != "auto" or self.label_root.suffix.lower() == suffix
            return [self.label_root.as_posix()] if named else []
        return self._under(self.label_root, [suffix])

    def companions(self, *suffixes: str) -> list[str]:
        """The files that may describe the labels, such as class names and lists of images."""
        found = self._under(self.root, suffixes)
        if self.annotations:
            beside = (path for path in sorted(self.annotations.parent.iterdir()) if path.is_file())
            found += self._under(self.annotations, suffixes) if self.annotations.is_dir() else []
            found += [path.as_posix() for path in beside if path.suffix.lower() in suffixes]
        return list(dict.fromkeys(found))

    @cached_property
    def images(self) -> ImageFinder:
        return ImageFinder(self._under(self.image_root, IMAGE_SUFFIXES), self.image_root)

    def parts(self, path: str) -> list[str]:
        """The path's folders and name, below the place that the user named."""
        for base in (self.root, self.annotations, self.image_root):
            if base and path.startswith(prefix := base.as_posix().rstrip("/") + "/"):
                return path.removeprefix(prefix).split("/")
        return path.split("/")[-1:]

    def role_of_folder(self, folder: str) -> str | None:
        return role_of(split_in(self.parts(folder + "/")) or "")

    def by_split(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Group files by the folder above them that names a split; those under none go to `unnamed`."""
        split_of: dict[str, str] = {}
        groups = defaultdict(list)
        for path in paths:
            if (folder := folder_of(path)) not in split_of:
                split_of[folder] = split_in(self.parts(path)[:-1]) or UNNAMED
            groups[split_of[folder]].append(path)
        return {ALL: groups[UNNAMED]} if list(groups) == [UNNAMED] else dict(groups)

    def lacks(self, what: str) -> DetlabError:
        return DetlabError(
            f"{self.label_root} holds no {what}; check data.root and the format, or set data.annotations."
        )

    def no_images(self) -> ImageError:
        place = self.image_root or self.label_root
        return ImageError(
            f"{place} holds no images; set data.images to their folder.", str(place), MISSING_IMAGE
        )

    def _under(self, folder: Path | None, suffixes: Iterable[str]) -> list[str]:
        if folder is None:
            return []
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            _list(folder, self._listings[folder], ())
        return sorted(path for suffix in suffixes for path in self._listings[folder][suffix])


def files_under(folder: Path, suffixes: Iterable[str]) -> list[str]:
    listing: Listing = defaultdict(list)
    _list(folder, listing, ())
    return sorted(path for suffix in suffixes for path in listing[suffix])


def _existing(key: str, path: Path | None, root: Path | None = None) -> Path | None:
    if path is None:
        return None
    for candidate in (root / path if root else path, path):
        if candidate.exists():
            return Path(os.path.abspath(candidate))  # noqa: PTH100 (a link keeps the name it was given)
    raise DetlabError(f"data.{key}={path} does not exist; check the path.")


def _list(folder: Path, listing: Listing, above: tuple[Path, ...]) -> None:
    """Links are followed, as datasets on shared disks need, except those that lead back up."""
    real = folder.resolve()
    if any(parent.is_relative_to(real) for parent in above):
        return
    if len(above) > MAX_DEPTH:
        raise DetlabError(f"{folder} lies more than {MAX_DEPTH} folders deep; name the dataset's own folder.")
    prefix = folder.as_posix().rstrip("/") + "/"
    with reading(str(folder)), os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            # Editors, notebooks and macOS archives leave copies of the labels in such places.
            if name[0] == "." or name in ("__MACOSX", "lost+found", "@eaDir"):
                continue
            if entry.is_dir():
                _list(folder / name, listing, (*above, real))
            else:
                listing[name[name.rfind(".") :].lower()].append(prefix + name)
