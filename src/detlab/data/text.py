"""Reading label files, with errors that name the file and the line."""

import json
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec
import yaml

from detlab.errors import DetlabError


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn what can go wrong with any file into a sentence about this one."""
    try:
        yield
    except OSError as error:
        raise DetlabError(f"{path} can't be opened ({error.strerror}); check the file.") from None
    except UnicodeError:
        raise DetlabError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except RecursionError:
        raise DetlabError(
            f"{path} is nested many hundreds of levels deep; export the labels again."
        ) from None


def read_text(path: str) -> str:
    with reading(path):
        return Path(path).read_text(encoding="utf-8-sig")


def read_lines(path: str) -> list[tuple[int, str]]:
    """The lines that say something, each with its number."""
    lines = enumerate((line.strip() for line in read_text(path).split("\n")), start=1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def read_json(path: str, shape: Any, what: str) -> Any:
    """The file as an instance of `shape`. Numbers may be written as strings, and NaN reads as None."""
    decoder = msgspec.json.Decoder(shape, strict=False)
    try:
        with reading(path):
            content = Path(path).read_bytes()
            try:
                return decoder.decode(content)
            except msgspec.DecodeError:
                # The standard parser is slower, but takes a BOM and Python's NaN, and knows line numbers.
                return decoder.decode(msgspec.json.encode(json.loads(content)))
    except json.JSONDecodeError as error:
        raise DetlabError(
            f"{path}, line {error.lineno}, is not valid JSON ({error.msg}); repair it."
        ) from None
    except ValueError as error:
        raise DetlabError(f"{path} is not {what} ({error}); correct it or export it again.") from None


def read_yaml(path: str) -> Any:
    """The file as dictionaries, lists and strings."""
    try:
        with reading(path):
            # Other loaders turn the classes no, on and 010 into False, True and 8.
            return yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}," if mark else path
        raise DetlabError(
            f"{place} is not valid YAML ({getattr(error, 'problem', 'odd bytes')}); repair it."
        ) from None


def read_xml(path: str) -> ElementTree.Element:
    try:
        with reading(path):
            return ElementTree.fromstring(Path(path).read_bytes())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DetlabError(f"{path} is not valid XML ({error}); repair it, and save it as UTF-8.") from None


def mentions(path: str, *words: bytes) -> bool:
    """Whether a file holds all of `words`, without parsing it or holding it in memory."""
    with reading(path), Path(path).open("rb") as file:
        if not file.read(1):
            return False
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return all(content.find(word) >= 0 for word in words)


def first_bytes(path: str, count: int = 4096) -> bytes:
    with reading(path), Path(path).open("rb") as file:
        return file.read(count).removeprefix(b"\xef\xbb\xbf").lstrip()


def numbers_in(line: str) -> list[float]:
    """A row of numbers, parted by blanks, semicolons or commas."""
    if "," not in line:
        return list(map(float, line.replace(";", " ").split()))
    fields = line.replace(";", " ").replace(", ", " ").split()
    return list(map(number, fields if len(fields) != 1 else fields[0].rstrip(",").split(",")))


def number(text: str) -> float:
    """A number, with a decimal point or a decimal comma."""
    return float(text.replace(",", "."))
