"""CSV files, from millions of clean rows to a few as a spreadsheet saves them."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from math import nan
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detlab.data.text import number, reading
from detlab.errors import DetlabError

_DELIMITERS = ",;\t|"
_TITLE_LINES = 10
_CHUNK_LINES = 50_000
_DTYPES: dict[type | None, str] = {float: "f8", str: "O", None: "U1"}
_FLAGS = {"": nan, "true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Sheet:
    path: str
    delimiter: str
    header_line: int
    columns: tuple[str, ...]  # in lower case, without blanks or underscores

    def chunks(self, wanted: Mapping[str, type]) -> Iterator[NDArray[Any]]:
        """Records of the `wanted` columns, which are `float` or `str`. An empty number is NaN."""
        with reading(self.path), Path(self.path).open(encoding="utf-8-sig") as file:
            first = len(list(islice(file, self.header_line))) + 1
            while lines := list(islice(file, _CHUNK_LINES)):
                if any(map(str.strip, lines)):
                    try:
                        yield self._parse(lines, wanted, converters=None)
                    except ValueError:
                        yield from self._parse_with_care(lines, wanted, first)
                first += len(lines)

    def _parse(self, lines: Sequence[str], wanted: Mapping[str, type], converters: Any) -> NDArray[Any]:
        # Every column is named, so that a row with too many cells is an error and not a shifted reading.
        names = [
            name if self.columns.index(name) == n and name else f"_{n}" for n, name in enumerate(self.columns)
        ]
        types = [_DTYPES[wanted.get(name)] for name in names]
        dtype = np.dtype(list(zip(names, types, strict=True)))
        return np.loadtxt(lines, dtype, None, self.delimiter, converters, quotechar='"', ndmin=1)

    def _parse_with_care(
        self, lines: list[str], wanted: Mapping[str, type], first: int
    ) -> Iterator[NDArray[Any]]:
        converters = {self.columns.index(name): _cell for name, kind in wanted.items() if kind is float}
        filled = {n: line for n, line in enumerate(lines, first) if line.strip(_DELIMITERS + ' "\n')}
        try:
            if filled:
                yield self._parse(list(filled.values()), wanted, converters)
        except ValueError:
            for line_number, line in filled.items():
                self._check(line, line_number, list(converters))
            raise DetlabError(f"{self.path} has an unclosed quote after line {first}; close it.") from None

    def _check(self, line: str, line_number: int, numeric: list[int]) -> None:
        cells = cells_of(line, self.delimiter)
        place = f"{self.path}, line {line_number},"
        if len(cells) != len(self.columns):
            raise DetlabError(
                f"{place} has {len(cells)} cells under {len(self.columns)} headings; correct the row, "
                "and quote any number with a decimal comma."
            )
        for column in numeric:
            try:
                _cell(cells[column])
            except ValueError:
                raise DetlabError(
                    f"{place} has '{cells[column][:40]}' for {self.columns[column]}; write a number there."
                ) from None


def sheet_with(path: str, *required: str) -> Sheet | None:
    """The file as a sheet, if a header near its top has the `required` columns."""
    with reading(path), Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        lines = [file.readline(10_000) for _ in range(_TITLE_LINES)]
    for line_number, line in enumerate(lines, start=1):
        delimiter = delimiter_of(line)
        columns = tuple(cell.lower().replace(" ", "").replace("_", "") for cell in cells_of(line, delimiter))
        if set(map(str.lower, required)) <= set(columns):
            return Sheet(path, delimiter, line_number, columns)
    return None


def delimiter_of(line: str) -> str:
    return max(_DELIMITERS, key=line.count)


def cells_of(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    except csv.Error:  # a cell of over 128 KiB
        return [line]


def _cell(text: str) -> float:
    word = text.strip().lower()
    return _FLAGS[word] if word in _FLAGS else number(word)
