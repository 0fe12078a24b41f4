"""Holds a job still at a known step, so that a test's signal arrives there on a machine of any speed.

Python loads this by itself in each process that has the folder on PYTHONPATH. Rank 0 waits before it logs step
PAUSE_AT_STEP, with its process id in the run's `paused` file, until it is asked to stop or that file is gone.
If a validation follows the step before, the wait comes as that is logged.
"""

import os
import sys
import time
from pathlib import Path


def pause(event, arguments):
    if event != "open" or arguments[1] != "a" or not str(arguments[0]).endswith("history.jsonl"):
        return
    from detlab.files import write_text
    from detlab.runs import RunFolder
    from detlab.training.stopping import stop_requested

    run = RunFolder(Path(arguments[0]).parent)
    logged = [row["step"] for row in run.read_history() if "train/lr" in row]
    step = int(os.environ["PAUSE_AT_STEP"])
    if len(logged) == step - 1 and not stop_requested():
        marker = run.path / "paused"
        write_text(marker, str(os.getpid()))
        while marker.exists() and not stop_requested():
            time.sleep(0.01)


if "PAUSE_AT_STEP" in os.environ:
    sys.addaudithook(pause)
