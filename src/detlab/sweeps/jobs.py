"""Doing one job, with its outcome in results.json whatever happens."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from detlab.errors import DetlabError, Interrupted
from detlab.runs import RunFolder
from detlab.sweeps.outcomes import holding, recorded, results_of, write_start
from detlab.sweeps.placement import is_first, place
from detlab.sweeps.supervisor import Ranks, wait_for
from detlab.training.stopping import listening, stop_requested

_USES = {
    "predict": "detlab.inference.predict",
    "export": "detlab.inference.export.job",
    "bench": "detlab.inference.bench",
}


def require_values(config: dict[str, Any], **examples: str) -> None:
    for key, example in examples.items():
        if not config[key]:
            raise DetlabError(f"{key} has no value; add {key}={example}.")


def require_unused(*paths: Path) -> None:
    if taken := [path for path in paths if path.exists()]:
        raise DetlabError(f"{taken[0]} would be overwritten; choose another hydra.run.dir.")


def require_no_run(run: RunFolder) -> None:
    if run.last.exists() or run.best.exists():
        raise DetlabError(
            f"{run.path} holds a trained run, which this would overwrite; choose another hydra.run.dir, "
            f"or go on with that run by `train resume={run.path}`."
        )
    results = results_of(run)
    if "format_version" not in results or "jobs" in results:
        require_unused(run.results, run.config)


def run_job(config: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """A single rank runs in this process. The results go to the job's first process, and nothing to the others."""
    if config["command"] != "train" and not config.get("weights"):
        return run_rank(config, run)
    config, places = place(config)
    if len(places) > 1:
        return _supervise(config, run)
    if places[0].get("WORLD_SIZE", "1") != "1":
        os.environ.update(places[0])
    return run_rank(config, run)


def run_rank(config: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    with listening(at_once=True):
        if not is_first():
            return _work(config, run)
        with recorded(config, run) as results:
            results |= _work(config, run)
        return results


def _supervise(config: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    with listening(at_once=False):
        if is_first():
            with holding(run):
                write_start(config, run, "queued")
        ranks = Ranks(config, run, in_sweep=False)
        wait_for(ranks, stop_requested)
    if failure := ranks.failure:
        error = DetlabError(
            failure.message if failure.explained else f"{failure.message} (see {run.traceback})"
        )
        error.add_note(failure.traceback)  # for --debug
        raise error
    if ranks.stopped_by:
        raise Interrupted(ranks.stopped_by)
    return run.read_results() if is_first() else {}


def _work(config: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    # Imported only now: scoring a file needs no torch, which takes seconds to load.
    if config["command"] == "train":
        with _loading_torch():
            from detlab.training.train import train

        return train(config, run)
    if module := _USES.get(config["command"]):
        with _loading_torch():
            use = getattr(import_module(module), config["command"])
        return dict(use(config, run))
    if config.get("weights"):
        with _loading_torch():
            from detlab.training.evaluate import evaluate_weights

        return evaluate_weights(config, run)
    from detlab.reports.scoring import evaluate_file

    return evaluate_file(config, run)


@contextmanager
def _loading_torch() -> Iterator[None]:
    """The libraries make some 400,000 objects that last, and the collector would search them again and again."""
    if "torch" in sys.modules:
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(gc.unfreeze)  # or Triton ends the run with a page about leaked objects
