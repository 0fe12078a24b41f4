"""Ranking the rows, and finding those worth picking."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

from detlab.errors import DetlabError, suggest
from detlab.sweeps.compare.finding import LeftOut, Run, is_score
from detlab.sweeps.compare.flags import Flag, find_flags
from detlab.sweeps.compare.noise import Gap, gaps_to_best
from detlab.sweeps.compare.rows import Row, commonest, differing_settings, fold_seeds, row_labels

COLUMNS = ("mAP", "AP50", "fps", "params", "gflops")
LOWER_IS_BETTER = ("params", "gflops", "latency_ms", "train_seconds")


@dataclass(frozen=True)
class Entry:
    """A row, and where it stands."""

    row: Row
    number: int  # from 1, in the table's order
    label: str
    flags: str  # a letter for each that applies
    ranked: bool  # it has the score, on the main validation data
    timed: bool  # it is ranked, and has an FPS from the main device
    on_front: bool  # no other row is both faster and more accurate
    gap: Gap | None  # to the best row

    @property
    def title(self) -> str:
        return f"#{self.number} {self.label}"


@dataclass(frozen=True)
class Comparison:
    metric: str  # orders the rows
    score: str  # the accuracy that is plotted and tested: `metric`, unless that is a cost
    settings: list[str]
    columns: list[str]
    entries: list[Entry]
    by_interest: list[Entry]  # the ranked ones: the best, the rest of the front, and then the others
    flags: dict[str, Flag]  # by letter
    left_out: list[LeftOut]

    @property
    def runs(self) -> list[Run]:
        return [run for entry in self.entries for run in entry.row.runs]

    @property
    def figure_names(self) -> list[str]:
        """Those of the table first."""
        held = (name for entry in self.entries for name in entry.row.figures)
        return list(dict.fromkeys([*self.columns, *held]))

    @property
    def picks(self) -> dict[str, Entry]:
        """The rows to choose between, by the reason for each."""
        best = self.by_interest[0]
        front = sorted((e for e in self.entries if e.on_front), key=lambda e: -e.row.figures["fps"].mean)
        close = [entry for entry in front if entry.gap and entry.gap.within_noise]
        reasons = {"Most accurate": [best], "Fastest within noise of the best": close, "Fastest": front}
        picks: dict[str, Entry] = {}
        for reason, candidates in reasons.items():
            if candidates and candidates[0] not in picks.values():
                picks[reason] = candidates[0]
        return picks


def compare(
    runs: Sequence[Run], left_out: Sequence[LeftOut], metric: str | None = None, columns: Sequence[str] = ()
) -> Comparison:
    """By default, `metric` is the one that picked most of the runs' checkpoints."""
    rows = fold_seeds(runs)
    figures = dict.fromkeys(name for run in runs for name in run.figures)
    own = next(n for n in (commonest(r.facts.metric for r in runs), *figures) if n in figures and is_score(n))
    metric = metric or own
    if metric not in figures:
        raise DetlabError(f"No run has a figure '{metric}'; {suggest(metric, figures)}")
    known = {*figures, *(key for row in rows for key in row.settings)}
    if unknown := [name for name in columns if name not in known]:
        raise DetlabError(f"No run has a figure or setting '{unknown[0]}'; {suggest(unknown[0], figures)}")
    score = metric if is_score(metric) else own

    scored = [row for row in rows if score in row.figures]
    validation = commonest(row.validation for row in scored for _ in row.runs)
    ranked = [row for row in scored if row.validation == validation]
    flags = dict(zip(ascii_lowercase, find_flags(rows, ranked), strict=False))
    device = commonest(run.facts.timing and run.facts.timing.device for row in ranked for run in row.runs)
    timed = [row for row in ranked if "fps" in row.figures and (row.timing and row.timing.device) == device]
    front = pareto_front(timed, score)
    best, *others = sorted(ranked, key=lambda row: (_order(row, score), _order(row, "fps")))
    others.sort(key=lambda row: row not in front)
    gaps = gaps_to_best(best, others, score)

    places = {
        data: place for place, data in enumerate(dict.fromkeys([validation, *(r.validation for r in rows)]))
    }
    rows.sort(key=lambda row: (places[row.validation], _order(row, metric), _order(row, "fps")))
    settings = differing_settings(rows)
    flagged = {letter: set(flag.runs) for letter, flag in flags.items()}
    entries = {
        row: Entry(
            row,
            number,
            label,
            flags="".join(letter for letter in flags if flagged[letter].intersection(row.runs)),
            ranked=row is best or row in gaps,
            timed=row in timed,
            on_front=row in front,
            gap=gaps.get(row),
        )
        for number, (row, label) in enumerate(zip(rows, row_labels(rows, settings), strict=True), 1)
    }
    return Comparison(
        metric=metric,
        score=score,
        settings=list(dict.fromkeys([*settings, *(name for name in columns if name not in figures)])),
        columns=[name for name in dict.fromkeys(columns or [metric, *COLUMNS]) if name in figures],
        entries=list(entries.values()),
        by_interest=[entries[row] for row in (best, *others)],
        flags=flags,
        left_out=list(left_out),
    )


def pareto_front(rows: Sequence[Row], score: str) -> list[Row]:
    """From the fastest to the most accurate."""
    front: list[Row] = []
    for row in sorted(rows, key=lambda row: (_order(row, "fps"), _order(row, score))):
        if not front or row.figures[score].mean > front[-1].figures[score].mean:
            front.append(row)
    return front


def _order(row: Row, name: str) -> float:
    """Lower for the better row, and highest for one without the figure."""
    if name not in row.figures:
        return math.inf
    return row.figures[name].mean * (1 if name in LOWER_IS_BETTER else -1)
