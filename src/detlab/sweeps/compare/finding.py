"""From folders to the finished runs in them, and the reason for each one that can't be compared."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path, PurePath
from typing import Any

import msgspec
import yaml

from detlab.runs import FORMAT_VERSION, RunFolder
from detlab.sweeps.outcomes import in_use

DEPTH = 4  # how far below a given folder a run may lie
SCORING_COMMANDS = ("train", "eval")
NOT_FIGURES = ("format_version", "seed", "max_dets", "protocol_iou")
CLASS_PREFIX = "AP/"


class Split(msgspec.Struct, frozen=True):
    images: int
    fingerprint: str
    subset: bool = False


class Timing(msgspec.Struct, frozen=True):
    device: str
    precision: str | None = None
    batch: int | None = None
    score_threshold: float | None = None


class Facts(msgspec.Struct, frozen=True):
    """What a comparison reads of results.json, besides the figures."""

    choices: dict[str, str] = {}
    metric: str = "mAP"
    max_dets: int | None = None
    protocol_iou: float | None = None
    per_class: dict[str, float] = {}
    dataset: dict[str, Split] = {}
    timing: Timing | None = None


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    folder: RunFolder
    config: dict[str, Any]
    facts: Facts
    figures: dict[str, float]  # a class's AP is under CLASS_PREFIX and its name


@dataclass(frozen=True)
class LeftOut:
    name: str
    status: str
    reason: str


def find_runs(folders: Sequence[Path]) -> tuple[list[Run], list[LeftOut]]:
    """Each folder may be a run, a sweep or a folder of sweeps. A run that is reached twice counts once."""
    paths = [Path(os.path.abspath(folder)) for folder in folders]  # noqa: PTH100, as resolve() follows links
    shared = shared_depth(paths)
    found: dict[Path, Run | LeftOut] = {}
    for path in paths:
        within = list(_search(path, shared, DEPTH))
        reason = "It holds no runs." if path.is_dir() else "There is no such folder."
        for where, entry in within or [(path, LeftOut(_name(path, shared), "empty", reason))]:
            found.setdefault(where.resolve(), entry)
    return (
        [entry for entry in found.values() if isinstance(entry, Run)],
        [entry for entry in found.values() if isinstance(entry, LeftOut)],
    )


def shared_depth(paths: Iterable[PurePath]) -> int:
    """How many leading parts the paths have in common."""
    levels = zip(*(path.parts for path in paths), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def printable(text: object) -> str:
    """Without what would break a line, steer a terminal or fail to encode."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", str(text))


def _name(path: Path, shared: int) -> str:
    return printable("/".join(path.parts[shared:]) or path.name)


def _search(path: Path, shared: int, depth: int) -> Iterator[tuple[Path, Run | LeftOut]]:
    name = _name(path, shared)
    try:
        if not path.is_dir():
            return
        run = RunFolder(path)
        if entry := _read(run, name):
            yield path, entry
        children = [] if not depth or (entry and run.config.exists()) else list(path.iterdir())
    except OSError as error:
        yield path, LeftOut(name, "unreadable", f"{error.strerror}.")
        return
    for child in sorted(children, key=_numbers_in_order):
        if not child.name.startswith("."):
            yield from _search(child, shared, depth - 1)


def _numbers_in_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)


def _read(run: RunFolder, name: str) -> Run | LeftOut | None:
    """None for a folder that no training or evaluation wrote, and for a sweep's, which lists its `jobs`."""
    config = _config(run)
    if not run.results.exists():
        started = config.get("command") in SCORING_COMMANDS
        return LeftOut(name, "not started", "It has no results.json yet.") if started else None
    try:
        results = json.loads(run.results.read_bytes())
    except ValueError:
        return LeftOut(name, "damaged", "Its results.json is half-written; resume or repeat the run.")
    stated = results if isinstance(results, dict) else {}
    if config.get("command", stated.get("command")) not in SCORING_COMMANDS or "jobs" in stated:
        return None
    if stated.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        return LeftOut(name, "unreadable", "Another version of detlab wrote it; upgrade this one.")
    if stated.get("status") != "finished":
        return _unfinished(run, name, stated)
    if not config:
        return LeftOut(name, "damaged", "Its config.yaml is missing or half-written.")
    try:
        facts = msgspec.convert(stated, Facts)
    except msgspec.ValidationError as error:
        return LeftOut(name, "damaged", f"Its results.json is not as detlab writes it: {printable(error)}.")
    classes = {CLASS_PREFIX + label: value for label, value in facts.per_class.items()}
    figures = {
        printable(key): value
        for key, value in (stated | classes).items()
        if type(value) in (int, float) and math.isfinite(value) and key not in NOT_FIGURES
    }
    if not any(map(is_score, figures)):
        return LeftOut(name, "unscored", "It has no scores, as on a split without labels.")
    return Run(name, run, config, facts, figures)


def is_score(figure: str) -> bool:
    """Whether it is a fraction that measures accuracy, as mAP, voc07/mAP and AR_small are."""
    return bool(re.search(r"(^|/)(m?AP|AR|recall)", figure))


def _config(run: RunFolder) -> dict[str, Any]:
    try:
        # libyaml's loader, as Python's would take most of a large comparison's time.
        config = yaml.load(run.config.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except FileNotFoundError, yaml.YAMLError:
        return {}
    return config if isinstance(config, dict) else {}


def _unfinished(run: RunFolder, name: str, results: dict[str, Any]) -> LeftOut:
    status = printable(results.get("status", "damaged"))
    if status == "running" and in_use(run):
        return LeftOut(name, status, "It is still in progress.")
    if status == "running":
        return LeftOut(name, "killed", "Its process ended without a result; resume it.")
    usual = "It stopped early; resume it." if status == "interrupted" else "It has no result yet."
    return LeftOut(name, status, printable(results.get("error") or results.get("reason") or usual))
