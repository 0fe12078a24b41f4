"""What a reader finds wrong with a dataset and can read past."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from detlab.errors import DetlabError

log = logging.getLogger(__name__)

MISSING_IMAGE = "missing_image"
UNREADABLE_IMAGE = "unreadable_image"
UNREADABLE_LABELS = "unreadable_labels"


@dataclass(frozen=True)
class Problem:
    kind: str
    file: str
    message: str  # one sentence that names the file, so it can be shown alone
    fatal: bool = False  # labels were lost, so training or scoring without them would be wrong


class ImageError(DetlabError):
    """An image that is missing or can't be used."""

    def __init__(self, message: str, file: str = "", kind: str = UNREADABLE_IMAGE) -> None:
        super().__init__(message)
        self.problem = Problem(kind, file, message, fatal=True)


def in_no_split(file: str) -> Problem:
    return Problem("in_no_split", file, f"{file} is in no split's list or folder, and is not used.")


def stop_at(problems: Iterable[Problem]) -> None:
    """Raise the first of `problems`, if there is one."""
    for message in _one_of_each_kind(problems):
        raise DetlabError(message)


def warn_of(problems: Iterable[Problem]) -> None:
    for message in _one_of_each_kind(problems):
        log.warning("%s", message)


def _one_of_each_kind(problems: Iterable[Problem]) -> list[str]:
    by_kind = defaultdict(list)
    for problem in dict.fromkeys(problems):
        by_kind[problem.kind].append(problem.message)
    return [
        f"{first.removesuffix('.')} (`detlab check` lists {len(rest):,} more like it)." if rest else first
        for first, *rest in by_kind.values()
    ]
