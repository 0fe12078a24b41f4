"""A job as child processes, one for each rank on this machine. This side never loads torch."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep
from typing import Any

from detlab.errors import DetlabError
from detlab.runs import RunFolder
from detlab.sweeps.outcomes import Failure, holding, results_of, write_failure, write_status
from detlab.sweeps.placement import is_first, place

POLL_SECONDS = 0.05
GRACE_SECONDS = 20  # after one rank has ended early, for the others to close their files; they may be hanging
LOG_FILE = "job.log"
FAILURE_FILE = "failure.json"


class Ranks:
    """Starts at once. In a sweep the output goes to the job's log, and a meaningless job counts as skipped."""

    def __init__(
        self, config: dict[str, Any], run: RunFolder, *, in_sweep: bool, gpus: list[str] | None = None
    ) -> None:
        self.config, places = place(config)
        self.run, self.in_sweep = run, in_sweep
        self.failure: Failure | None = None
        self.stopped_by = 0  # a signal's number
        self._deadline: float | None = None
        self._killed: set[int] = set()
        self._scratch = TemporaryDirectory(prefix="detlab-")
        RunFolder(Path(self._scratch.name)).write_config(self.config)
        # -P keeps the working folder off the import path, where a user's random.py would shadow Python's.
        command = [sys.executable, "-P", "-m", "detlab.cli.worker", self._scratch.name, str(run.path)]
        shared = os.environ | ({"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus else {})
        with ExitStack() as stack:
            log = stack.enter_context((run.path / LOG_FILE).open("ab")) if in_sweep else None
            self._processes = {
                int(own["RANK"]): subprocess.Popen(
                    command, env=shared | own, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0
                )
                for own in places
            }

    def stop(self, number: int) -> None:
        """Ask every rank to save and end. Through its pipe, since a signal would kill it outright on Windows."""
        if not self.stopped_by:
            self.stopped_by = number
            for process in self._processes.values():
                assert process.stdin
                with suppress(OSError):  # it has ended already
                    process.stdin.write(bytes([number]))

    def abort(self) -> None:
        """End the job at once, as interrupted."""
        if any(process.returncode is None for process in self._processes.values()):
            self.stopped_by = self.stopped_by or signal.SIGINT
            self._kill()
            self._conclude()

    def _kill(self) -> None:
        for rank, process in self._processes.items():
            if process.poll() is None:
                self._killed.add(rank)
                process.kill()
                process.wait()

    def poll(self) -> bool:
        """Whether every rank has ended. If so, results.json says how, even where rank 0 could not."""
        codes = [process.poll() for process in self._processes.values()]
        if None not in codes:
            self._conclude()
            return True
        if any(codes):
            self._deadline = self._deadline or monotonic() + GRACE_SECONDS
            if monotonic() > self._deadline:
                self._kill()
        return False

    def _conclude(self) -> None:
        codes = {rank: process.returncode for rank, process in self._processes.items()}
        for process in self._processes.values():
            assert process.stdin
            process.stdin.close()
        with self._scratch:
            report = Path(self._scratch.name, FAILURE_FILE)
            reported = Failure(**json.loads(report.read_bytes())) if report.exists() else None
        if not any(codes.values()) or (is_first() and results_of(self.run).get("status") == "finished"):
            self.stopped_by = 0
            return
        # A rank that is still loading Python dies of the signal; one that has loaded exits with 128 plus its number.
        signalled = (n for n in (signal.SIGTERM, signal.SIGINT) if {-n, 128 + n} & set(codes.values()))
        self.stopped_by = self.stopped_by or next(signalled, 0)
        if not self.stopped_by or (reported and reported.explained):
            self.failure = self._cause(codes, reported)
        if is_first():
            # If the folder stays in use, another process has the job, and the status is that one's to write.
            with suppress(DetlabError), holding(self.run, GRACE_SECONDS):
                self._record()

    def _cause(self, codes: dict[int, int], reported: Failure | None) -> Failure:
        """The other ranks' errors, about a connection that closed, only follow from the first one's end."""
        early = {rank: code for rank, code in codes.items() if code and rank not in self._killed}
        rank = min(early, key=lambda rank: (early[rank] == 1, rank))  # 1 is the status after a report
        if reported and (reported.explained or early[rank] == 1):
            return reported
        who = f"Rank {rank}" if len(codes) > 1 else "The job's process"
        message = f"{who} {_how_it_ended(early[rank])}"
        return Failure(message, message + "\n", explained=True)

    def _record(self) -> None:
        if self.failure and self.failure.meaningless and self.in_sweep:
            self.run.traceback.unlink(missing_ok=True)
            write_status(self.config, self.run, "skipped", reason=self.failure.message)
        elif self.failure:
            write_failure(self.config, self.run, self.failure)
            if self.in_sweep:
                with (self.run.path / LOG_FILE).open("a", encoding="utf-8") as log:
                    log.write(f"Error: {self.failure.message}\n")
        elif results_of(self.run).get("status") != "interrupted":
            self.run.traceback.unlink(missing_ok=True)
            write_status(self.config, self.run, "interrupted")


def _how_it_ended(code: int) -> str:
    if code > 0:
        return f"ended with exit status {code} and no traceback; see its output for why."
    name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
    if name == "SIGKILL":
        return "was killed by SIGKILL, as happens when memory runs out; if so, lower data.workers or data.batch_size."
    return f"was killed by {name}; see its output for why."


def wait_for(ranks: Ranks, stop: Callable[[], int]) -> None:
    """`stop()` gives a signal's number once the job should save and end. An exception ends the job at once."""
    try:
        while not ranks.poll():
            if number := stop():
                ranks.stop(number)
            sleep(POLL_SECONDS)
    except BaseException:
        ranks.abort()
        raise
