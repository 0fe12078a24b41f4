"""What makes some rows' figures mean something other than the rest's."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from detlab.sweeps.compare.finding import Run, Split, printable
from detlab.sweeps.compare.rows import Row

MOST_NAMED = 3


@dataclass(frozen=True)
class Flag:
    kind: str
    message: str
    runs: list[Run]  # those that depart from the rest


def _split(split: Split | None) -> str | None:
    return f"{split.images} images with labels {split.fingerprint}" if split else None


CONDITIONS: dict[str, tuple[Callable[[Run], object], str]] = {
    "validation data": (
        lambda run: _split(run.facts.dataset.get("val")),
        "Scores on other data are listed last, and are not ranked against the rest.",
    ),
    "training data": (lambda run: _split(run.facts.dataset.get("train")), "A gap may come from the data."),
    "max_dets": (lambda run: run.facts.max_dets, "A higher cap can only raise a score."),
    "score threshold": (
        lambda run: run.facts.timing and run.facts.timing.score_threshold,
        "A higher one trades mAP for FPS.",
    ),
    "protocol's IoU": (lambda run: run.facts.protocol_iou, "It changes the figures named after a benchmark."),
    "timing device": (
        lambda run: run.facts.timing and run.facts.timing.device,
        "FPS from another device is kept off the Pareto front, and out of a mean over seeds.",
    ),
    "timing precision": (lambda run: run.facts.timing and run.facts.timing.precision, "It changes FPS."),
    "timing batch": (lambda run: run.facts.timing and run.facts.timing.batch, "It changes FPS."),
}


def find_flags(rows: Sequence[Row], usual: Sequence[Row]) -> list[Flag]:
    """`usual` are the rows on the main validation data, whose commonest conditions the rest are held against."""
    runs = [run for row in rows for run in row.runs]
    main = {run for row in usual for run in row.runs}
    flags = []
    for kind, (read, consequence) in CONDITIONS.items():
        holders = defaultdict(list)
        for run in runs:
            if (value := read(run)) is not None:
                holders[printable(value)].append(run)
        if len(holders) > 1:
            common, *others = sorted(holders, key=lambda value: -len(main.intersection(holders[value])))
            listed = _few(f"{value} in {_names(holders[value])}" for value in others)
            message = f"The {kind} differs: {listed}, against {common} in the rest. {consequence}"
            flags.append(Flag(kind, message, [run for value in others for run in holders[value]]))
    for split, verb in ("train", "trained"), ("val", "scored"):
        if limited := [run for run in runs if split in run.facts.dataset and run.facts.dataset[split].subset]:
            who = "Every run" if len(limited) == len(runs) else _names(limited)
            flags.append(Flag("subset", f"Only {verb} on a subset of the split: {who}.", limited))
    if repeats := [run for row in rows for run in row.runs if run not in row.seeds]:
        message = f"Not counted in n, having the settings, seed and score of another run: {_names(repeats)}."
        flags.append(Flag("repeat", message, repeats))
    return flags


def _names(runs: Sequence[Run]) -> str:
    return _few(run.name for run in runs)


def _few(texts: Iterable[str]) -> str:
    listed = list(texts)
    more = len(listed) - MOST_NAMED
    return ", ".join(listed[:MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
