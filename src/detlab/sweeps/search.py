"""Adaptive search with Optuna's tree-structured Parzen estimator (Bergstra et al., 2011).

The sweep's folder keeps only the points that were tried. A later sitting replays them into a new study, with
the results of their jobs, so it also retries what failed, and may have more trials or another objective.
"""

import json
from collections.abc import Sequence
from typing import Any

import optuna
from hydra.core.override_parser.types import IntervalSweep, Override
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from detlab.errors import DetlabError
from detlab.files import write_json
from detlab.sweeps.folders import Job, SweepFolder
from detlab.sweeps.grid import Compose, overrides_at, values_of
from detlab.sweeps.settings import SweepSettings

POINTS_FILE = "trials.json"
PATIENCE = 10  # proposals in a row that were tried already, before a random one is taken instead
EXHAUSTED = 200  # and before the space counts as used up


class Search:
    def __init__(
        self, space: Sequence[Override], compose: Compose, folder: SweepFolder, settings: SweepSettings
    ) -> None:
        assert settings.trials
        self.space, self.compose, self.folder = space, compose, folder
        self.size, self.against_fps = settings.trials, settings.against_fps
        self.jobs: list[Job] = []
        self.axes = {o.key_or_group: _distribution(o) for o in space if o.is_sweep_override()}
        if not self.axes:
            raise DetlabError(
                "The search has nothing to vary; give a setting as a,b,c or 'interval(low,high)'."
            )
        self._check_options()
        self._saved = self._read_points()
        self._replay = [point for point in self._saved if self._fits(point)]
        self._running: dict[Job, optuna.Trial] = {}
        self._tried: set[str] = set()

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = settings.seed + len(self._replay)  # or a later sitting would draw the first one's points again
        self._informed = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=min(10, max(2, self.size // 3))
        )
        self._random = optuna.samplers.RandomSampler(seed)
        self.study = optuna.create_study(directions=["maximize"] * (1 + self.against_fps))

    def ask(self) -> Job | None:
        if len(self.jobs) >= self.size:
            return None
        for repeats in range(EXHAUSTED):
            if self._replay:
                self.study.enqueue_trial(self._replay.pop(0))
            self.study.sampler = self._informed if repeats < PATIENCE else self._random
            trial = self.study.ask(self.axes)
            point = {key: _as_text(value) for key, value in trial.params.items()}
            if job := self._new_job(point):
                self._running[job] = trial
                if trial.params not in self._saved:
                    self._saved.append(trial.params)
                    write_json(self.folder.path / POINTS_FILE, self._saved)
                return job
            self.study.tell(trial, state=optuna.trial.TrialState.FAIL)  # which the sampler ignores
        self.size = len(self.jobs)
        return None

    def tell(self, job: Job, results: dict[str, Any]) -> None:
        """A job with no result scores 0, the worst there is, so that the search turns away from what fails."""
        names = [job.config["metric"], *(["fps"] if self.against_fps else [])]
        self.study.tell(self._running.pop(job), [results.get(name, 0.0) for name in names])

    def _new_job(self, point: dict[str, str]) -> Job | None:
        if (key := json.dumps(point, sort_keys=True)) in self._tried:
            return None
        self._tried.add(key)
        overrides = overrides_at(self.space, point)
        job = self.folder.job(self.compose(overrides), overrides, point, f"trial-{len(self.jobs) + 1}")
        if any(job.name == other.name for other in self.jobs):
            return None
        self.jobs.append(job)
        return job

    def _check_options(self) -> None:
        """A misspelt option stops the sweep now, and not when it is first drawn."""
        options = {key: _some_values(axis) for key, axis in self.axes.items()}
        for turn in range(max(map(len, options.values()))):
            point = {key: _as_text(values[turn % len(values)]) for key, values in options.items()}
            self.compose(overrides_at(self.space, point))

    def _read_points(self) -> list[dict[str, Any]]:
        path = self.folder.path / POINTS_FILE
        try:
            return json.loads(path.read_bytes()) if path.exists() else []
        except ValueError:
            raise DetlabError(f"{path} is damaged; delete it to search afresh.") from None

    def _fits(self, point: dict[str, Any]) -> bool:
        def within(value: Any, axis: BaseDistribution) -> bool:
            if isinstance(axis, FloatDistribution | IntDistribution):
                return type(value) is type(axis.low) and axis.low <= value <= axis.high
            return value in _some_values(axis)

        return point.keys() == self.axes.keys() and all(within(point[key], self.axes[key]) for key in point)


def _distribution(override: Override) -> BaseDistribution:
    sweep = override.value()
    if not isinstance(sweep, IntervalSweep):
        return CategoricalDistribution(values_of(override))
    low, high, log = sweep.start, sweep.end, "log" in sweep.tags
    if low is None or high is None or low >= high or (log and low <= 0):
        raise DetlabError(
            f"The interval of {override.key_or_group} must rise{', from above 0' * log}; write interval(low,high)."
        )
    if isinstance(low, int) and isinstance(high, int):
        return IntDistribution(low, high, log=log)
    return FloatDistribution(low, high, log=log)


def _some_values(axis: BaseDistribution) -> Sequence[Any]:
    if isinstance(axis, FloatDistribution | IntDistribution):
        return [axis.low]
    assert isinstance(axis, CategoricalDistribution)
    return axis.choices


def _as_text(value: Any) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)
