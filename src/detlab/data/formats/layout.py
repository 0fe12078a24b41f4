"""What a format's `find_splits` returns."""

from collections.abc import Callable
from dataclasses import dataclass

from detlab.data.problems import Problem
from detlab.data.table import Annotations


@dataclass(frozen=True)
class Split:
    read: Callable[[], Annotations]
    file: str  # the file or folder that defines it
    labelled: bool = True


@dataclass(frozen=True)
class Layout:
    splits: dict[str, Split]
    problems: tuple[Problem, ...] = ()  # those that belong to no one split
    complete: bool = False  # the split `all` is given, so it need not be joined from the others
    train: str | None = None  # the format's own convention, where the names don't tell
    val: str | None = None
