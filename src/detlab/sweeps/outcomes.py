"""A job's status in its results.json, written only by whoever holds the folder's lock."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from filelock import FileLock, Timeout

from detlab.errors import DetlabError, Interrupted, MeaninglessCombination
from detlab.files import write_text
from detlab.runs import RunFolder

LOCK_WAIT = 1.0  # seconds; a process that only looks whether the folder is in use holds its lock for a moment


@dataclass(frozen=True)
class Failure:
    message: str
    traceback: str
    meaningless: bool = False
    explained: bool = False  # whether the message is ours, and says all that the user needs

    @classmethod
    def of(cls, error: Exception) -> Self:
        explained = isinstance(error, DetlabError)
        return cls(
            str(error) if explained else f"{type(error).__name__}: {error}",
            "".join(traceback.format_exception(error)),
            isinstance(error, MeaninglessCombination),
            explained,
        )


@contextmanager
def holding(run: RunFolder, seconds: float = LOCK_WAIT) -> Iterator[None]:
    lock = FileLock(run.lock)
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        raise DetlabError(
            f"Another process is working in {run.path}; wait for it, or stop it first."
        ) from None
    try:
        yield
    finally:
        lock.release()


def in_use(run: RunFolder) -> bool:
    if not run.path.is_dir():
        return False
    try:
        with FileLock(run.lock, timeout=0):
            return False
    except Timeout:
        return True


def results_of(run: RunFolder) -> dict[str, Any]:
    """Empty where there are none yet."""
    try:
        return run.read_results()
    except DetlabError:
        return {}


def write_status(config: dict[str, Any], run: RunFolder, status: str, **details: Any) -> None:
    run.write_results(_facts(config, status) | details)


def write_start(config: dict[str, Any], run: RunFolder, status: str) -> None:
    run.write_config(config)
    write_status(config, run, status)
    run.traceback.unlink(missing_ok=True)


def write_failure(config: dict[str, Any], run: RunFolder, failure: Failure) -> None:
    write_text(run.traceback, failure.traceback)
    write_status(config, run, "failed", error=failure.message)


@contextmanager
def recorded(config: dict[str, Any], run: RunFolder) -> Iterator[dict[str, Any]]:
    """Hold the folder while the block fills in the results, and write them down with how it ended."""
    with holding(run):
        try:
            write_start(config, run, "running")
            results = _facts(config, "finished")
            yield results
            run.write_results(results)
        except (Interrupted, KeyboardInterrupt) as interruption:
            write_status(config, run, "interrupted", **getattr(interruption, "results", {}))
            raise
        except Exception as error:
            write_failure(config, run, Failure.of(error))
            raise


def _facts(config: dict[str, Any], status: str) -> dict[str, Any]:
    return {"status": status, "command": config["command"], "choices": config["choices"]}
