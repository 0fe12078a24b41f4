"""Running a sweep's jobs as a launcher has room for them, and only those that are unfinished."""

import logging
import signal
from time import sleep
from typing import Any, Protocol

from detlab.errors import DetlabError
from detlab.sweeps.folders import Job
from detlab.sweeps.outcomes import Failure, holding, in_use, results_of, write_failure, write_start
from detlab.sweeps.settings import SweepSettings
from detlab.sweeps.supervisor import POLL_SECONDS
from detlab.training.stopping import stop_requested

log = logging.getLogger(__name__)

SETTLED = ("finished", "skipped")


class Source(Protocol):
    jobs: list[Job]  # as far as they are known
    size: int

    def ask(self) -> Job | None: ...
    def tell(self, job: Job, results: dict[str, Any]) -> None: ...


class Running(Protocol):
    def poll(self) -> bool:
        """Whether the job has ended, and its results.json says how."""

    def stop(self, number: int) -> None:
        """Ask it to save and end."""

    def abort(self) -> None: ...


class Launcher(Protocol):
    def has_room(self, running: list[Job], job: Job | None = None) -> bool:
        """For `job`, or else for some job, beside those that are running."""

    def start(self, running: list[Job], job: Job) -> Running: ...


class Scheduler:
    def __init__(self, source: Source, launcher: Launcher, settings: SweepSettings) -> None:
        self.source, self.launcher, self.settings = source, launcher, settings
        self._started: set[Job] = set()
        self._running: dict[Job, Running] = {}
        self._next: Job | None = None
        self._elsewhere: list[Job] = []  # in the hands of an earlier sitting, as on a cluster
        self._ended = 0
        self._failed = False

    def run(self) -> None:
        """Until no job is left, or a signal or `fail_fast` has stopped those that were running."""
        try:
            while self._turn():
                sleep(POLL_SECONDS)
        except BaseException:
            for running in self._running.values():
                running.abort()
            raise

    def _turn(self) -> bool:
        for job, running in list(self._running.items()):
            if running.poll():
                del self._running[job]
                self._end(job)
        if number := self._stop():
            for running in self._running.values():
                running.stop(number)
            return bool(self._running)
        self._fill()
        return bool(self._running or self._elsewhere or self._next)

    def _stop(self) -> int:
        return stop_requested() or (signal.SIGTERM if self._failed and self.settings.fail_fast else 0)

    def _fill(self) -> None:
        """Strictly in order, and a search is asked only when there is room, so that it knows all it can."""
        while not self._stop() and self.launcher.has_room(list(self._running)):
            job = self._next = self._next or self._take()
            if not job:
                return
            if in_use(job.run):
                log.info("%s is running in another process; waiting for it.", job.name)
                self._elsewhere.append(job)
            elif results_of(job.run).get("status") in SETTLED:
                self._end(job)
            elif self.launcher.has_room(list(self._running), job):
                self._start(job)
            else:
                return
            self._next = None

    def _take(self) -> Job | None:
        if released := next((job for job in self._elsewhere if not in_use(job.run)), None):
            self._elsewhere.remove(released)
            return released
        limit = self.settings.parallel
        return None if limit and len(self._running) + len(self._elsewhere) >= limit else self.source.ask()

    def _start(self, job: Job) -> None:
        with holding(job.run):
            write_start(job.config, job.run, "queued")
        log.info("%s %s.", "Resuming" if job.run.last.exists() else "Starting", job.name)
        self._started.add(job)
        try:
            self._running[job] = self.launcher.start(list(self._running), job)
        except DetlabError as error:
            with holding(job.run):
                write_failure(job.config, job.run, Failure.of(error))
            self._end(job)

    def _end(self, job: Job) -> None:
        results = results_of(job.run)
        self.source.tell(job, results)
        self._ended += 1
        self._failed |= results.get("status") == "failed"
        if job in self._started:
            metric = job.config["metric"]
            outcome = f"{metric} {results[metric]:.4f}" if metric in results else None
            detail = outcome or results.get("error") or results.get("reason")
            said = f"{results.get('status')}: {detail}" if detail else results.get("status")
            log.info("[%d/%d] %s %s", self._ended, self.source.size, job.name, said)
