"""The loaders' worker processes."""

import os
import signal
import sys
import threading
from typing import Any

# Forked workers start at once and share the annotations' memory. Python's default, a fork server, would have each
# import PyTorch and unpickle a copy. Only on Linux is forking safe.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


def cores() -> int:
    return os.process_cpu_count() or 1


def worker_options(count: int) -> dict[str, Any]:
    """The arguments of a DataLoader with this many workers."""
    return {
        "num_workers": count,
        "multiprocessing_context": START_METHOD if count else None,
        "worker_init_fn": _leave_signals_to_the_trainer,
    }


def _leave_signals_to_the_trainer(_worker: int) -> None:
    """Ctrl-C and a scheduler's SIGTERM reach every process, but the trainer needs its workers until it has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(signal, "sigtimedwait"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    elif hasattr(os, "setpgrp"):  # macOS can't tell who sent a signal
        os.setpgrp()


def _end_with_parent(parent: int) -> None:
    """When it dies, or sends SIGTERM itself, as a loader does to a worker that is slow to stop."""
    while os.getppid() == parent:
        if (received := signal.sigtimedwait([signal.SIGTERM], 0.5)) and received.si_pid == parent:
            break
    os._exit(0)
