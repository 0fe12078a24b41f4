"""Writing files so that a reader finds the old content or the new, never half of either."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any, BinaryIO

import msgspec


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only when the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, because a rename is atomic only within one filesystem.
    staged = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with staged.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


@contextmanager
def json_list(file: BinaryIO, before: bytes = b"") -> Iterator[Callable[[Any], None]]:
    """Yield what appends an item. The list is closed however the block ends, so an interruption keeps them all."""
    separators = chain([b""], repeat(b",\n"))

    def append(item: Any) -> None:
        file.write(next(separators) + msgspec.json.encode(item))

    file.write(before + b"[")
    try:
        yield append
    finally:
        file.write(b"]")
