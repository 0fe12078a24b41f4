"""The rows of a comparison: runs that differ only in their seed, and the settings that tell rows apart."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from detlab.sweeps.compare.finding import Run, Split, Timing, printable, shared_depth

# These change how a job is run or recorded, and not what it finds.
INCIDENTAL = (
    *("seed", "choices", "logger", "sweep", "backend", "report"),
    *("data.workers", "trainer.log_every_n_steps"),
)
FIRST = (
    "command",
    "experiment",
    "model",
    "backbone",
    "neck",
    "loss",
    "box_loss",
    "assigner",
    "nms",
    "schedule",
    "augment",
)
TIMED = ("fps", "latency_ms")
VAGUE = ("none", "auto", "default", "standard")  # options that mean nothing without their group's name

type Settings = dict[str, Hashable]
"""By the key that one would type: `neck` for a group's option, and `schedule.lr` for a value."""


@dataclass(frozen=True)
class Figure:
    mean: float
    std: float | None  # the sample standard deviation, which one run lacks
    n: int


@dataclass(frozen=True, eq=False)
class Row:
    settings: Settings
    runs: list[Run]

    @cached_property
    def seeds(self) -> list[Run]:
        """Without copies and exact repeats, which would make the spread look smaller than it is."""
        distinct: dict[Hashable, Run] = {}
        for run in self.runs:
            distinct.setdefault((repr(run.config.get("seed")), run.figures.get("mAP")), run)
        return list(distinct.values())

    @property
    def validation(self) -> Split | None:
        return self.runs[0].facts.dataset.get("val")

    @cached_property
    def timing(self) -> Timing | None:
        """How most of the seeds were timed. Only those count towards the row's speed."""
        return commonest(run.facts.timing for run in self.seeds)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        values = defaultdict(list)
        for run in self.seeds:
            for name, value in run.figures.items():
                if name not in TIMED or run.facts.timing == self.timing:
                    values[name].append(value)
        return {name: _folded(listed) for name, listed in values.items()}

    def strongest(self, score: str) -> Run:
        return max(self.seeds, key=lambda run: run.figures.get(score, 0))

    def typical(self, score: str) -> Run:
        """The seed with the median score, which stands for the row where runs can't be averaged."""
        return sorted(self.seeds, key=lambda run: run.figures.get(score, 0))[(len(self.seeds) - 1) // 2]


def _folded(values: list[float]) -> Figure:
    n, mean = len(values), values[0] if len(set(values)) == 1 else statistics.fmean(values)
    return Figure(mean, (sum((v - mean) ** 2 for v in values) / (n - 1)) ** 0.5 if n > 1 else None, n)


def commonest(values: Iterable[Any]) -> Any:
    """Of the values that are known; the earliest on a tie."""
    return statistics.mode([value for value in values if value is not None] or [None])


def fold_seeds(runs: Sequence[Run]) -> list[Row]:
    """Runs share a row if their settings are equal, and the labels did not change between them."""
    rows: dict[Hashable, Row] = {}
    for run in runs:
        settings = dict(_flattened(run.config))
        chosen = run.facts.choices
        settings |= {group: option for group, option in chosen.items() if group not in INCIDENTAL}
        identity = frozenset(settings.items()), frozenset(run.facts.dataset.items())
        rows.setdefault(identity, Row(settings, [])).runs.append(run)
    return list(rows.values())


def _flattened(section: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Hashable]]:
    for name, value in section.items():
        key = printable(f"{prefix}{name}")
        if key in INCIDENTAL or value is None:
            continue
        if isinstance(value, dict):
            yield from _flattened(value, f"{key}.")
        else:
            yield key, value if isinstance(value, int | float) else _as_typed(value)


def _as_typed(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    return str(value).lower() if isinstance(value, bool) else printable(value)


def differing_settings(rows: Sequence[Row]) -> list[str]:
    """A group's own keys count only where they differ under one option, so a swapped group is one column."""
    keys = dict.fromkeys(key for row in rows for key in row.settings)
    groups = {group for row in rows for group in row.runs[0].facts.choices}

    def differs(key: str) -> bool:
        group, dot, _ = key.partition(".")
        seen = defaultdict(set)
        for row in rows:
            command = row.settings.get("command") if key != "command" else None
            seen[command, row.settings.get(group) if dot else None].add(row.settings.get(key))
        return any(len(values) > 1 for values in seen.values())

    def place(key: str) -> tuple[int, bool]:
        return FIRST.index(key) if key in FIRST else len(FIRST), key not in groups

    return sorted(filter(differs, keys), key=place)


def setting_texts(rows: Sequence[Row], key: str) -> list[str]:
    """Each row's value, empty where it has none. Paths and long numbers are cut to what tells them apart."""
    values = [row.settings.get(key) for row in rows]
    paths = {v: PurePath(v) for v in values if isinstance(v, str) and PurePath(v).is_absolute()}
    shared = shared_depth(path.parent for path in paths.values())
    short = {value: f"{value:.4g}" for value in values if isinstance(value, float)}
    uses = Counter(short.values())
    texts: dict[Hashable, str] = {value: text for value, text in short.items() if uses[text] == 1}
    texts.update((value, "/".join(path.parts[shared:])) for value, path in paths.items())
    return ["" if value is None else texts.get(value, _as_typed(value)) for value in values]


def row_labels(rows: Sequence[Row], keys: Sequence[str]) -> list[str]:
    """Short names, from no more of the settings than it takes to tell the rows apart."""
    words: list[tuple[str, ...]] = [() for _ in rows]
    endings = [key.rpartition(".")[2] for key in keys]
    for key, ending in zip(keys, endings, strict=True):
        name = ending if endings.count(ending) == 1 else key
        longer = [
            (*own, text if not text or (key in FIRST and text not in VAGUE) else f"{name}={text}")
            for own, text in zip(words, setting_texts(rows, key), strict=True)
        ]
        if len(set(longer)) > len(set(words)):
            words = longer
    return [" ".join(filter(None, own)) or row.runs[0].name for own, row in zip(words, rows, strict=True)]
