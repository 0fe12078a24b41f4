"""The most accurate run that is quick enough on this machine, in the format that it will be shipped in."""

import logging
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detlab.errors import DetlabError
from detlab.runs import RunFolder
from detlab.sweeps.compare.comparison import Comparison
from detlab.sweeps.compare.finding import Run
from detlab.sweeps.outcomes import results_of

log = logging.getLogger(__name__)

FORMATS = ("pytorch", "onnx", "openvino")


@dataclass(frozen=True)
class Trial:
    run: Run
    weights: Path | None = None
    latency_ms: float | None = None
    problem: str | None = None


def trials(comparison: Comparison, form: str, budget_ms: float) -> Iterator[Trial]:
    """Each ranked row's best seed, from the most accurate down to the first within the budget."""
    score = comparison.score
    for entry in sorted(comparison.by_interest, key=lambda entry: -entry.row.figures[score].mean):
        run = entry.row.strongest(score)
        log.info("Timing %s as %s.", run.name, form)
        try:
            # A row of `detlab eval` holds no weights of its own.
            source = run.config["weights"] if run.config.get("command") == "eval" else run.folder.path
            if not source:
                raise DetlabError("It scored a file of predictions.")
            weights = source if form == "pytorch" else _exported(source, run.folder, form)
            with tempfile.TemporaryDirectory() as folder:
                results = _command("bench", weights, Path(folder))
        except DetlabError as error:
            yield Trial(run, problem=str(error))
            continue
        if results["timing"]["stand_in_images"]:
            log.warning(
                "Its dataset is not here, so generated shapes were timed, which may differ in size and load."
            )
        yield Trial(run, Path(weights), results["latency_ms"])
        if results["latency_ms"] <= budget_ms:
            return


def _exported(weights: Path | str, run: RunFolder, form: str) -> Path:
    """Kept in the run's folder, until the run has trained further."""
    own = RunFolder(run.exports / form)
    results = results_of(own)
    if results.get("status") != "finished" or own.results.stat().st_mtime < run.results.stat().st_mtime:
        if results.get("command") == "export":
            shutil.rmtree(own.path)
        results = _command("export", weights, own.path, f"format={form}")
    return own.path / Path(results["path"]).name


def _command(name: str, weights: Path | str, folder: Path, *words: str) -> dict[str, Any]:
    """In a fresh process, so that no earlier model's threads or memory weigh on a timing."""
    arguments = [name, f"weights={weights}", f"hydra.run.dir={folder}", *words]
    done = subprocess.run([sys.executable, "-m", "detlab", *arguments], capture_output=True, errors="replace")
    if done.returncode:
        last_line = (done.stderr.strip().splitlines() or [f"detlab {name} was killed."])[-1]
        raise DetlabError(last_line.removeprefix("Error: "))
    return RunFolder(folder).read_results()
