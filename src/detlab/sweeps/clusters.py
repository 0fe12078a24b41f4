"""Jobs handed to one of Hydra's launcher plugins, such as submitit's or Ray's. The sweep's folder must be shared.

A plugin's `launch` blocks until a whole batch is done, and raises at the first job that the cluster lost. So each
job is a batch of its own, awaited by a thread. That also lets each job ask for its own number of GPUs.
"""

import secrets
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext
from omegaconf import DictConfig

from detlab.errors import DetlabError
from detlab.runs import RunFolder
from detlab.sweeps.folders import Job
from detlab.sweeps.outcomes import Failure, holding, in_use, results_of, write_failure, write_status
from detlab.sweeps.pickling import mend_cloudpickle
from detlab.sweeps.placement import is_first
from detlab.sweeps.scheduling import SETTLED
from detlab.sweeps.supervisor import Ranks, wait_for
from detlab.training.stopping import listening, stop_requested

MOST_AT_ONCE = 256  # queued or running
LOOK_EVERY = 0.5  # seconds between looks at a shared filesystem


@dataclass(frozen=True)
class _Task:
    """What runs on the cluster, once on each of the job's machines. A requeued one finds last.ckpt as any other."""

    run: RunFolder
    stop_file: Path  # the plugins offer no way to cancel a job, so the sweep asks through the filesystem

    def __call__(self, _composed: DictConfig) -> None:
        mend_cloudpickle()  # for the result
        if self.stop_file.exists() or results_of(self.run).get("status") in SETTLED:
            return
        # submitit's handler would requeue and exit at once. It gets its turn when the job has saved.
        warned: list[int] = []
        warning = getattr(signal, "SIGUSR2", None)
        requeue = signal.getsignal(warning) if warning else None
        if warning and callable(requeue):
            signal.signal(warning, lambda number, _frame: warned.append(number))
        looks = _Occasionally(self.stop_file.exists)
        with listening(at_once=False):
            ranks = Ranks(self.run.read_config(), self.run, in_sweep=True)
            wait_for(ranks, lambda: stop_requested() or (signal.SIGTERM if warned or looks() else 0))
            number = stop_requested()
        if ranks.failure and not is_first():
            print(ranks.failure.traceback, file=sys.stderr)
        if ranks.stopped_by and warned and callable(requeue):
            requeue(warned[0], None)
        if ranks.stopped_by and number:
            # With no result, so that a job which the cluster restarts is still awaited.
            sys.exit(128 + number)


class _Occasionally:
    def __init__(self, look: Callable[[], bool]) -> None:
        self.look, self.answer, self.due = look, False, 0.0

    def __call__(self) -> bool:
        if monotonic() >= self.due:
            self.answer, self.due = self.look(), monotonic() + LOOK_EVERY
        return self.answer


class _Submitted:
    def __init__(self, job: Job, launch: Callable[[], Any], stop_file: Path) -> None:
        self.job, self.stop_file = job, stop_file
        self._stopped = False
        self._error: Exception | None = None
        self._working = _Occasionally(lambda: in_use(job.run))
        self._thread = threading.Thread(target=self._await, args=[launch], daemon=True)
        self._thread.start()

    def _await(self, launch: Callable[[], Any]) -> None:
        try:
            (returned,) = launch()
            if returned.status is JobStatus.FAILED:
                returned.return_value  # noqa: B018, as reading it raises the task's error
        except Exception as error:
            self._error = error

    def stop(self, number: int) -> None:
        if not self._stopped:
            self._stopped = True
            self.stop_file.touch()

    def abort(self) -> None:
        self.stop(signal.SIGINT)

    def poll(self) -> bool:
        """Once stopped, a job that is still in the cluster's queue is not awaited: it will end as it starts."""
        if (self._thread.is_alive() and not self._stopped) or self._working():
            return False
        with suppress(DetlabError), holding(self.job.run):
            self._record()
            return True
        return False

    def _record(self) -> None:
        config, run = self.job.config, self.job.run
        if results_of(run).get("status") not in ("queued", "running"):
            return
        if self._stopped:
            write_status(config, run, "interrupted")
            return
        failure = Failure.of(
            self._error or DetlabError("The cluster ended the job without a result; see its logs.")
        )
        write_failure(config, run, Failure(failure.message.splitlines()[0], failure.traceback))


class PluginLauncher:
    def __init__(
        self, context: HydraContext, compose: Callable[[list[str]], DictConfig], settings: DictConfig
    ) -> None:
        """`compose` gives a job's whole config, Hydra's part included, and `settings` is `hydra.launcher`."""
        self.context, self.compose = context, compose
        self._sitting = secrets.token_hex(4)
        self._kind = str(settings["_target_"]).rpartition(".")[2]
        if settings.get("tasks_per_node", 1) != 1:
            raise DetlabError(
                "A job starts its own ranks; set trainer.devices, not hydra.launcher.tasks_per_node."
            )
        # Any other launcher, such as submitit's local one, would put jobs on the same device.
        self._limit = 1
        if self._kind == "SlurmLauncher":
            self._limit = settings.array_parallelism
        elif self._kind == "RayLauncher":
            from detlab.sweeps.ray_cluster import connect

            connect(settings.ray.init)
            self._limit = MOST_AT_ONCE
        mend_cloudpickle()  # last, since it imports Ray, which `connect` must first confine to loopback

    def has_room(self, running: list[Job], job: Job | None = None) -> bool:
        return len(running) < self._limit

    def start(self, running: list[Job], job: Job) -> _Submitted:
        overrides = [*job.overrides, *_location(job.run)]
        config = self.compose(overrides)
        if self._kind == "RayLauncher":
            from detlab.sweeps.ray_cluster import ask_for_devices

            ask_for_devices(config.hydra.launcher.ray.remote, job.config)
        stop_file = job.run.path.parent / f".stop-{self._sitting}"
        plugin = Plugins.instance().instantiate_launcher(self.context, _Task(job.run, stop_file), config)
        return _Submitted(job, lambda: plugin.launch([overrides], 0), stop_file)


def _location(run: RunFolder) -> list[str]:
    places = {"dir": str(run.path.parent), "subdir": run.path.name}
    return [
        f"hydra.sweep.{key}={QuotedString(text, Quote.single).with_quotes()}" for key, text in places.items()
    ]
