"""Is a row really behind the best one? Two kinds of luck could say so falsely: the images', and the seeds'."""

import logging
import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from detlab.errors import DetlabError
from detlab.evaluation import bootstrap
from detlab.evaluation.bootstrap import METRICS, StoredMatches, load_matches
from detlab.sweeps.compare.rows import Figure, Row

log = logging.getLogger(__name__)

LEVEL = 0.05  # as the bootstrap's interval is one of 95%
# Resampling takes time in proportion to the detections. Past so many, further rows go without an interval.
MOST_WORK, WORK_OF_A_RUN = 200_000, 2_000
FEWEST_INTERVALS = 3
THREADS = 4


@dataclass(frozen=True)
class Gap:
    """A row's score minus the best row's."""

    size: float
    interval: tuple[float, float] | None  # of 95%, from resampling the images and each side's seeds
    p_seeds: float | None  # Welch's test; a handful of seeds is too few for resampling alone

    @property
    def within_noise(self) -> bool:
        return self.verdict.startswith("within")

    @property
    def verdict(self) -> str:
        if not self.size or (self.interval and self.interval[0] <= 0 <= self.interval[1]):
            return "within noise"
        if self.p_seeds is None:
            return "beyond image noise, seeds untested" if self.interval else "untested"
        if self.p_seeds >= LEVEL:
            return "within seed noise"
        return "beyond noise" if self.interval else "beyond seed noise, images untested"


def gaps_to_best(best: Row, others: Sequence[Row], score: str) -> dict[Row, Gap]:
    """`others` come in the order in which they deserve an interval."""
    resampled, ours = _resampled(best, others, score), best.figures[score]
    gaps, stale = {}, []
    for row in others:
        size, drawn = row.figures[score].mean - ours.mean, resampled.get(row)
        if drawn and not math.isclose(drawn.gap, size, abs_tol=1e-6):
            stale.append(row)
            drawn = None
        gaps[row] = Gap(size, (drawn.low, drawn.high) if drawn else None, welch_p(row.figures[score], ours))
    if stale:
        log.warning(
            "Some gaps have no interval, as matches.npz and results.json disagree, first in %s or %s.",
            *(row.runs[0].name for row in (stale[0], best)),
        )
    return gaps


def _resampled(best: Row, others: Sequence[Row], score: str) -> dict[Row, bootstrap.Gap]:
    ours = _matches(best) if others and score in METRICS else []
    if not ours:
        return {}
    rivals: dict[Row, list[StoredMatches]] = {}
    work = 0
    for row in others:
        if work >= MOST_WORK and len(rivals) >= FEWEST_INTERVALS:
            break
        if (theirs := _matches(row)) and theirs[0].fingerprint == ours[0].fingerprint:
            rivals[row] = theirs
            work += sum(len(run.images) + WORK_OF_A_RUN for run in theirs)
    if work > 4 * MOST_WORK:
        log.info("Resampling the validation images for %d rows.", len(rivals) + 1)

    def gap(row: Row) -> bootstrap.Gap:
        return bootstrap.paired_bootstrap(rivals[row], ours, score)

    # The first alone, so that the others find the best row's draws in the bootstrap's cache.
    first, rest = {row: gap(row) for row in list(rivals)[:1]}, list(rivals)[1:]
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, THREADS)) as pool:
        return first | dict(zip(rest, pool.map(gap, rest), strict=True))


def _matches(row: Row) -> list[StoredMatches]:
    if not all(run.folder.matches.exists() for run in row.seeds):
        return []
    try:
        return [load_matches(run.folder.matches) for run in row.seeds]
    except DetlabError as error:
        log.warning("%s", error)
        return []


def welch_p(first: Figure, second: Figure) -> float | None:
    """The two-sided p-value of Welch's t-test, or None unless both sides have a spread."""
    if first.std is None or second.std is None:
        return None
    a, b = first.std**2 / first.n, second.std**2 / second.n
    if not a + b:
        return float(first.mean == second.mean)
    freedom = (a + b) ** 2 / (a**2 / (first.n - 1) + b**2 / (second.n - 1))
    # With t = sqrt(freedom) * tan(angle), Student's density is cos(angle) ** (freedom - 1), up to a factor.
    reached = math.atan(abs(first.mean - second.mean) / math.sqrt((a + b) * freedom))
    tail, whole = (np.linspace(start, math.pi / 2, 2001) for start in (reached, 0))
    areas = [np.trapezoid(np.cos(angles) ** (freedom - 1), angles) for angles in (tail, whole)]
    return float(areas[0] / areas[1])
