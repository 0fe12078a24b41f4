"""One rank of a job, started by `sweeps.supervisor`. It reports its error instead of printing it."""

import faulthandler
import json
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from detlab.cli.console import show_logs
from detlab.errors import Interrupted
from detlab.runs import RunFolder
from detlab.sweeps.jobs import run_rank
from detlab.sweeps.outcomes import Failure
from detlab.sweeps.supervisor import FAILURE_FILE
from detlab.training.stopping import listening

ORPHAN_SECONDS = 120  # to finish a step and save, when the supervisor is gone


def main(scratch: Path, run: RunFolder) -> int:
    faulthandler.enable()
    if hasattr(signal, "SIGUSR2"):
        # SLURM's warning of the time limit, on which the supervisor acts.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    show_logs()
    try:
        with listening(at_once=True):
            _follow_supervisor()
            run_rank(RunFolder(scratch).read_config(), run)
    except Interrupted as interruption:
        return 128 + interruption.signal_number
    except Exception as error:
        # The first rank to fail names the cause.
        with suppress(FileExistsError), (scratch / FAILURE_FILE).open("x", encoding="utf-8") as file:
            json.dump(asdict(Failure.of(error)), file)
        return 1
    return 0


def _follow_supervisor() -> None:
    """Standard input is a pipe. A byte on it is a signal passed on, and its end means that the supervisor died."""
    pipe = os.dup(0)
    # On Windows, a waiting read of stdin stalls the loading of libraries.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def follow() -> None:
        request = os.read(pipe, 1)
        signal.raise_signal(request[0] if request else signal.SIGTERM)
        os.read(pipe, 1)
        time.sleep(ORPHAN_SECONDS)
        os._exit(128 + signal.SIGTERM)

    threading.Thread(target=follow, daemon=True).start()


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)  # for after the job, when its libraries are closing their files
    sys.exit(main(Path(sys.argv[1]), RunFolder(Path(sys.argv[2]))))
