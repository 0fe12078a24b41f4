"""Doing one job in this process, with its outcome in results.json whatever happens."""

import os
import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from filelock import FileLock, Timeout

from detlab.errors import DetlabError, Interrupted
from detlab.files import write_text
from detlab.runs import RunFolder


def require_no_run(run: RunFolder) -> None:
    if run.last.exists() or run.best.exists():
        raise DetlabError(
            f"{run.path} holds a trained run, which this would overwrite; choose another hydra.run.dir, "
            f"or go on with that run by `train resume={run.path}`."
        )


def run_job(config: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """Returns the results on rank 0, which alone writes to the folder, and nothing on the others."""
    with _sigterm_interrupts():
        if os.environ.get("RANK", "0") != "0":
            return _work(config, run)
        with recorded(config, run) as results:
            results |= _work(config, run)
        return results


@contextmanager
def recorded(config: dict[str, Any], run: RunFolder) -> Iterator[dict[str, Any]]:
    """Hold the folder while the block fills in the results, and write them down with how it ended."""
    lock = FileLock(run.lock)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise DetlabError(
            f"Another process is working in {run.path}; wait for it, or stop it first."
        ) from None
    facts = {"command": config["command"], "choices": config["choices"]}
    try:
        run.write_config(config)
        run.write_results({"status": "running"} | facts)
        run.traceback.unlink(missing_ok=True)
        results = {"status": "finished"} | facts
        yield results
        run.write_results(results)
    except (Interrupted, KeyboardInterrupt) as interruption:
        run.write_results({"status": "interrupted"} | facts | getattr(interruption, "results", {}))
        raise
    except Exception as error:
        message = str(error) if isinstance(error, DetlabError) else f"{type(error).__name__}: {error}"
        write_text(run.traceback, traceback.format_exc())
        run.write_results({"status": "failed", "error": message} | facts)
        raise
    finally:
        lock.release()


def _work(config: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    # Imported only now: scoring a file needs no torch, which takes seconds to load.
    if config["command"] == "train":
        from detlab.training.train import train

        return train(config, run)
    if config.get("weights"):
        from detlab.training.evaluate import evaluate_weights

        return evaluate_weights(config, run)
    from detlab.reports.scoring import evaluate_file

    return evaluate_file(config, run)


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    def interrupt(number: int, _frame: Any) -> NoReturn:
        raise Interrupted(number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
