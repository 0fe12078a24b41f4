"""A whole sweep: where its jobs come from, where they run, and the results.json that lists them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Override
from hydra.types import HydraContext
from omegaconf import DictConfig

from detlab.errors import DetlabError, missing_extra
from detlab.runs import RunFolder
from detlab.sweeps.folders import Job, SweepFolder
from detlab.sweeps.grid import Compose, Grid
from detlab.sweeps.local import LocalLauncher, visible_gpus
from detlab.sweeps.outcomes import holding, results_of
from detlab.sweeps.placement import world
from detlab.sweeps.scheduling import SETTLED, Launcher, Scheduler, Source
from detlab.sweeps.settings import SweepSettings
from detlab.training.stopping import listening, stop_requested

BASIC_LAUNCHER = "hydra._internal.core_plugins.basic_launcher.BasicLauncher"


@dataclass(frozen=True)
class Sweep:
    path: Path
    space: Sequence[Override]
    settings: SweepSettings
    compose: Compose
    launcher: DictConfig  # `hydra.launcher`
    context: HydraContext
    compose_for_hydra: Callable[[list[str]], DictConfig]


@dataclass(frozen=True)
class Outcome:
    results: dict[Job, dict[str, Any]]  # each has a `status`
    stopped_by: int  # a signal's number, or 0

    def with_status(self, *statuses: str) -> list[Job]:
        return [job for job, results in self.results.items() if results["status"] in statuses]


def run_sweep(sweep: Sweep) -> Outcome:
    if (here := world()).size > 1:
        raise DetlabError(
            f"Each of {here.launcher}'s {here.size} processes would run the whole sweep; start it once, "
            "and set trainer.devices."
        )
    whole = RunFolder(sweep.path)
    source = _source(sweep)
    launcher = _launcher(sweep)
    with holding(whole), listening(at_once=False):
        whole.write_results({"status": "running", "command": "train", "jobs": []})
        try:
            Scheduler(source, launcher, sweep.settings).run()
        finally:
            results = {job: {"status": "not started"} | results_of(job.run) for job in source.jobs}
            outcome = Outcome(results, stop_requested())
            whole.write_results(_summary(outcome))
    return outcome


def _source(sweep: Sweep) -> Source:
    folder = SweepFolder(sweep.path)
    if not sweep.settings.trials:
        return Grid(sweep.space, sweep.compose, folder)
    try:
        from detlab.sweeps.search import Search
    except ModuleNotFoundError as error:
        raise missing_extra("A search", "optuna") from error
    return Search(sweep.space, sweep.compose, folder, sweep.settings)


def _launcher(sweep: Sweep) -> Launcher:
    # Hydra's own default would run the jobs in this process.
    if sweep.launcher.get("_target_", BASIC_LAUNCHER) == BASIC_LAUNCHER:
        return LocalLauncher(visible_gpus())
    from detlab.sweeps.clusters import PluginLauncher

    return PluginLauncher(sweep.context, sweep.compose_for_hydra, sweep.launcher)


def _summary(outcome: Outcome) -> dict[str, Any]:
    complete = len(outcome.with_status(*SETTLED)) == len(outcome.results) and not outcome.stopped_by
    status = "finished" if complete else "failed" if outcome.with_status("failed") else "interrupted"
    jobs = []
    for job, results in outcome.results.items():
        shown = ("status", job.config["metric"], "fps", "train_seconds", "error", "reason")
        figures = {key: results[key] for key in shown if key in results}
        jobs.append({"folder": job.name, "varied": dict(job.varied)} | figures)
    return {"status": status, "command": "train", "jobs": jobs}
