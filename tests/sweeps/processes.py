"""What the tests with real processes share."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from detlab.weights.checkpoint import Checkpoint
from tests.commands import TIMEOUT, TINY

# Three steps to an epoch, each logged. One thread, since their number changes the order of a sum.
FOUR_EPOCHS = (*TINY, "data.train_images=24", "trainer.max_epochs=4", "trainer.log_every_n_steps=1")
ONE_STEP = (*TINY, "trainer.max_steps=1", "logger=none")
ONE_THREAD = {"OMP_NUM_THREADS": 1}


def pausing_at(step):
    paths = filter(None, [str(Path(__file__).with_name("gate")), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths), "PAUSE_AT_STEP": step} | ONE_THREAD


def until(condition, process=None):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert not process or process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def markers(folder):
    """Unlike rglob, os.walk passes over a folder that a running job removes meanwhile."""
    return [Path(parent, "paused") for parent, _, names in os.walk(folder) if "paused" in names]


def paused(folder, process):
    """Rank 0 of the job below `folder`, once it has reached its step."""
    (marker,) = until(lambda: markers(folder), process)
    return psutil.Process(int(marker.read_text()))


def release(folder):
    for marker in markers(folder):
        marker.unlink()


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def worker(process, job="", rank=0):
    """The process below `process` that is one rank of a job, as soon as there is one."""

    def find():
        for child in family(process):
            with suppress(psutil.Error):
                command = child.cmdline()
                mine = "detlab.cli.worker" in command and command[-1].endswith(job)
                if mine and child.environ().get("RANK") == str(rank):
                    return child
        return None

    return until(find, process)


def signal_all(processes, number):
    """As a scheduler does."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def assert_all_end(processes):
    def ended(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    until(lambda: all(map(ended, processes)))


def figures(run, key):
    return [row[key] for row in run.read_history() if key in row]


def assert_same_run(actual, expected):
    """Bit for bit: every step's rate and loss, every validation, and the raw and the averaged weights."""
    assert actual.read_results()["status"] == "finished"
    for key in ("train/lr", "train/loss", "val/mAP"):
        assert figures(actual, key) == figures(expected, key)
    ours, theirs = Checkpoint.load(actual.last), Checkpoint.load(expected.last)
    assert ours.averaged
    torch.testing.assert_close(ours.weights, theirs.weights, rtol=0, atol=0)
    torch.testing.assert_close(ours.training["raw_weights"], theirs.training["raw_weights"], rtol=0, atol=0)
