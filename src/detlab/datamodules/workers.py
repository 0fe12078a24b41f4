"""The loaders' worker processes."""

import os
import signal
import threading


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def leave_signals_to_the_trainer(_worker: int) -> None:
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
