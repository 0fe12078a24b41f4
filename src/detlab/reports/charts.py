"""The geometry of SVG charts. `line_chart` in the template `parts.html` draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

COLOURS = ("#2f6fde", "#e8710a", "#1a9c6b", "#d6336c", "#8a5cd6", "#0fa3b8", "#b08900", "#8d6e63")
_LEFT, _TOP, _RIGHT, _BOTTOM = 52, 10, 14, 40  # room for the axes' labels


@dataclass(frozen=True)
class Series:
    name: str
    x: ArrayLike
    y: ArrayLike


@dataclass(frozen=True)
class Axis:
    """Takes the values from `low` to `high` to the pixels from `start` to `end`."""

    label: str
    low: float
    high: float
    step: float
    start: float
    end: float

    @classmethod
    def around(cls, values: ArrayLike, label: str, start: float, end: float) -> Axis:
        """An axis with about five round steps that holds 0 and every finite value."""
        numbers = np.asarray(values, dtype=float)
        finite = numbers[np.isfinite(numbers)]
        low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
        high = high if high > low else 1.0
        power = 10.0 ** math.floor(math.log10((high - low) / 5))
        step = next(factor * power for factor in (1, 2, 5, 10) if (high - low) / (factor * power) <= 6)
        return cls(
            label, math.floor(low / step) * step, math.ceil(round(high / step, 9)) * step, step, start, end
        )

    def pixel(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        values = np.arange(round(self.low / self.step), round(self.high / self.step) + 1) * self.step
        return [(self.pixel(value), f"{value:,.10g}") for value in values.tolist()]


@dataclass(frozen=True)
class Line:
    name: str
    colour: str
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    width: int
    height: int
    x: Axis
    y: Axis
    lines: list[Line]


def line_chart(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    y_reaches: float = 0,
    size: tuple[int, int] = (520, 340),
) -> Chart:
    """Lay out lines on shared axes. Points that are not finite are skipped."""
    width, height = size
    points = [np.column_stack([one.x, one.y]) for one in series]
    points = [rows[np.isfinite(rows).all(1)] for rows in points]
    every = np.vstack([*points, [[0, y_reaches]]])
    x = Axis.around(every[:, 0], x_label, _LEFT, width - _RIGHT)
    y = Axis.around(every[:, 1], y_label, height - _BOTTOM, _TOP)
    lines = [
        Line(one.name, COLOURS[number % len(COLOURS)], [(x.pixel(a), y.pixel(b)) for a, b in rows.tolist()])
        for number, (one, rows) in enumerate(zip(series, points, strict=True))
    ]
    return Chart(width, height, x, y, lines)
