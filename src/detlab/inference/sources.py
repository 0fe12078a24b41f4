"""The files that `source=` names, each under a name of its own."""

import glob
import os
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from detlab.data.folders import files_under
from detlab.data.images import IMAGE_SUFFIXES
from detlab.errors import DetlabError
from detlab.runs import RunFolder

VIDEO_SUFFIXES: tuple[str, ...] = (
    ".mp4",
    ".m4v",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".mpg",
    ".mpeg",
    ".wmv",
    ".mts",
    ".3gp",
)
VIDEO_SUFFIXES += (".m2ts", ".ts", ".flv", ".ogv", ".mxf", ".h264", ".h265")
PHONE_SUFFIXES = (".heic", ".heif")  # unreadable, but better named as such than passed over
SUFFIXES = IMAGE_SUFFIXES + VIDEO_SUFFIXES + PHONE_SUFFIXES
LONGEST_NAME = 200  # bytes; a file's name may have 255, and outputs add to it


@dataclass(frozen=True, slots=True)
class InputFile:
    path: Path
    relative: str  # to the folder that was named
    name: str  # its stem, or more where another file has that

    @property
    def is_video(self) -> bool:
        return self.path.suffix.lower() in VIDEO_SUFFIXES


def find_inputs(source: str) -> list[InputFile]:
    """A file, whatever it is called; or the images and videos under a folder, or that match a pattern."""
    place = Path(source)
    if place.is_file():
        return _named([place], place.parent)
    if place.is_dir():
        base, paths = place, list(map(Path, files_under(place, SUFFIXES)))
    else:
        base = next(folder for folder in place.parents if folder.is_dir())
        pattern = str(place.relative_to(base))
        matches = sorted(glob.glob(pattern, root_dir=base, recursive=True))  # noqa: PTH207 (it skips hidden files)
        paths = [base / match for match in matches if match.lower().endswith(SUFFIXES)]
        if not matches:
            raise DetlabError(f"source={source} does not exist, and matches no file; check the path.")

    @cache
    def in_a_run(folder: Path) -> bool:
        run = RunFolder(folder)
        return folder != base and ((run.results.exists() and run.config.exists()) or in_a_run(folder.parent))

    # Or `source=.` would take the pictures in outputs/ for new images.
    if not (paths := [path for path in paths if not path.is_dir() and not in_a_run(path.parent)]):
        raise DetlabError(f"source={source} holds no images or videos; check the path.")
    return _named(paths, base)


def _named(paths: list[Path], base: Path) -> list[InputFile]:
    """Names differ in more than their case, which some filesystems ignore."""
    stems, taken, inputs = Counter(path.stem.casefold() for path in paths), set(), []
    for path in paths:
        relative = _legible(path.relative_to(base).as_posix())
        wanted = _legible(path.stem) if stems[path.stem.casefold()] == 1 else relative.replace("/", "_")
        name = wanted = wanted.encode()[-LONGEST_NAME:].decode(errors="ignore")
        copies = 1
        while name.casefold() in taken:
            copies += 1
            name = f"{wanted}_{copies}"
        taken.add(name.casefold())
        inputs.append(InputFile(path, relative, name))
    return inputs


def _legible(name: str) -> str:
    """JSON can't hold the bytes of a name that is not UTF-8."""
    return os.fsencode(name).decode(errors="replace")
