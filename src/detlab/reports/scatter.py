"""The geometry of a scatter chart whose points carry labels that don't cover each other."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from detlab.reports.charts import Axis

WIDTH, HEIGHT = 1120, 460
_LEFT, _TOP, _RIGHT, _BOTTOM = 60, 12, 16, 40
_LETTER, _LINE, _RADIUS = 8, 15, 8  # in pixels; a letter's width is the mean of a wide, bold font
_LOGARITHMIC_FROM = 20  # the largest x over the smallest

type Box = tuple[float, float, float, float]


class LogAxis(Axis):
    def pixel(self, value: float) -> float:
        share = math.log(value / self.low) / math.log(self.high / self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)))
        values = [factor * 10.0**power for power in powers for factor in (1, 2, 5)]
        return [(self.pixel(value), f"{value:,.10g}") for value in values if self.low <= value <= self.high]


class YearAxis(Axis):
    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.pixel(year), str(year)) for year in range(int(self.low) + 1, int(self.high))]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    y_spread: float
    labels: Sequence[str]  # the first that finds room is drawn


@dataclass(frozen=True)
class Dot:
    """A point in pixels."""

    x: float
    y: float
    whisker: tuple[float, float]
    label: str = ""
    label_at: tuple[float, float] = (0, 0)
    label_anchor: str = "start"  # which end of the text lies there


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    dots: list[Dot]
    width: int = WIDTH
    height: int = HEIGHT


def scatter_chart(points: Sequence[Point], x_label: str, y_label: str, years: bool = False) -> Scatter:
    """Earlier points have the first claim to room for a label. The axes close in on the points."""
    xs = [point.x for point in points]
    ys = [point.y + side * point.y_spread for point in points for side in (-1, 1)]
    if years:
        x: Axis = YearAxis(x_label, min(xs) - 1, max(xs) + 1, 1, _LEFT, WIDTH - _RIGHT)
    elif min(xs) > 0 and max(xs) > _LOGARITHMIC_FROM * min(xs):
        x = LogAxis(f"{x_label}, logarithmic", min(xs) / 1.5, max(xs) * 1.5, 0, _LEFT, WIDTH - _RIGHT)
    else:
        x = _close_axis(xs, x_label, _LEFT, WIDTH - _RIGHT)
    y = _close_axis(ys, y_label, HEIGHT - _BOTTOM, _TOP)
    dots = [
        Dot(x.pixel(p.x), y.pixel(p.y), (y.pixel(max(p.y - p.y_spread, y.low)), y.pixel(p.y + p.y_spread)))
        for p in points
    ]
    taken = [(dot.x - _RADIUS, dot.y - _RADIUS, dot.x + _RADIUS, dot.y + _RADIUS) for dot in dots]
    return Scatter(x, y, [_labelled(dot, p.labels, taken) for dot, p in zip(dots, points, strict=True)])


def _close_axis(values: Sequence[float], label: str, start: float, end: float) -> Axis:
    low, high = min(values), max(values)
    # At least a margin in proportion to the values, so that a trifling gap doesn't fill the chart.
    margin = max(0.06 * (high - low), 0.02 * high) or 1
    low, high = max(low - margin, 0), high + margin
    # Finer steps than usual, since rounding out to them wastes room at both ends.
    step = Axis.around([(high - low) / 1.6], label, start, end).step
    return Axis(label, math.floor(low / step) * step, math.ceil(high / step) * step, step, start, end)


def _labelled(dot: Dot, labels: Sequence[str], taken: list[Box]) -> Dot:
    """Adds the label's box to `taken`."""
    above = _RADIUS + _LINE / 2 + 1
    places = [(0, _RADIUS + 3), (-above, 2), (above, 2)]
    for label, side, (down, aside) in product(labels, (1, -1), places):
        x, y = dot.x + side * aside, dot.y + down
        left, right = sorted((x, x + side * len(label) * _LETTER))
        box = left, y - _LINE / 2, right, y + _LINE / 2
        inside = left >= _LEFT and right <= WIDTH and box[1] >= 0 and box[3] <= HEIGHT - _BOTTOM
        if inside and not any(_overlap(box, other) for other in taken):
            taken.append(box)
            at, anchor = (round(x, 1), round(y, 1)), "start" if side > 0 else "end"
            return replace(dot, label=label, label_at=at, label_anchor=anchor)
    return dot


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
