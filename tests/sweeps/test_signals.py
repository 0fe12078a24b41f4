"""Stopping real processes in every way, and going on from there."""

import os
import signal
import sys

import pytest

from detlab.errors import Interrupted
from detlab.runs import RunFolder
from detlab.training import stopping
from detlab.weights.checkpoint import Checkpoint
from tests.commands import detlab, finish, start
from tests.sweeps.processes import (
    FOUR_EPOCHS,
    ONE_THREAD,
    assert_all_end,
    assert_same_run,
    family,
    paused,
    pausing_at,
    release,
    signal_all,
    worker,
)
from tests.wandb_files import logged_runs

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def start_paused(folder, step, *arguments):
    release(folder)
    process = start(folder, "train", *arguments, **pausing_at(step))
    paused(folder, process)
    return process, family(process)


def assert_interrupted(run, step):
    assert run.read_results()["status"] == "interrupted"
    # Ranks agree to stop once a step, and the pause comes just after they have.
    assert Checkpoint.load(run.last).step == step + 1


def test_one_rank_killed_and_then_terminated_ends_as_if_undisturbed(tmp_path, straight):
    run = RunFolder(tmp_path / "run")
    process, everyone = start_paused(tmp_path, 8, *FOUR_EPOCHS, "hydra.run.dir=run", "data.workers=1")
    process.kill()
    finish(process, -signal.SIGKILL)
    assert_all_end(everyone)
    assert Checkpoint.load(run.last).epoch == 2

    process, everyone = start_paused(tmp_path, 7, "resume=run")
    assert len(everyone) == 3  # with the loader's worker and W&B's helper
    signal_all(everyone, signal.SIGTERM)
    assert "train resume=run" in finish(process, 143)
    assert_all_end(everyone)
    assert_interrupted(run, 7)

    detlab(tmp_path, "train", "resume=run", **ONE_THREAD)
    assert_same_run(run, straight.runs[1])
    _, terminated, last = logged_runs(run.path)
    assert (terminated.id, last.exit_code) == (last.id, 0)


@pytest.mark.slow
def test_two_ranks_survive_a_scheduler_and_the_death_of_their_supervisor(tmp_path, straight):
    run = RunFolder(tmp_path / "run")
    settings = *FOUR_EPOCHS, "hydra.run.dir=run", "trainer.devices=2", "data.workers=1"
    process, everyone = start_paused(tmp_path, 5, *settings)
    signal_all(everyone, signal.SIGTERM)
    assert "train resume=run" in finish(process, 143)
    assert_all_end(everyone)
    assert_interrupted(run, 5)  # with a validation still to do

    process, everyone = start_paused(tmp_path, 8, "resume=run")
    process.kill()
    assert_all_end(everyone)
    finish(process, -signal.SIGKILL)
    assert_interrupted(run, 8)

    assert "The best checkpoint has" in detlab(tmp_path, "train", "resume=run", **ONE_THREAD)
    assert_same_run(run, straight.runs[2])


def test_a_killed_rank_ends_the_job_and_is_named(tmp_path):
    settings = *FOUR_EPOCHS, "hydra.run.dir=run", "trainer.devices=2", "logger=none"
    process, everyone = start_paused(tmp_path, 2, *settings)
    worker(process, rank=1).kill()
    release(tmp_path)
    assert "Error: Rank 1 was killed by SIGKILL" in finish(process, 1)
    assert_all_end(everyone)
    results = RunFolder(tmp_path / "run").read_results()
    assert (results["status"], results["error"][:28]) == ("failed", "Rank 1 was killed by SIGKILL")


def test_ctrl_c_stops_a_sweep_and_the_printed_command_goes_on(tmp_path, straight):
    process, everyone = start_paused(tmp_path, 3, "-m", *FOUR_EPOCHS, "seed=0,1")
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    output = finish(process, 130)
    assert_all_end(everyone)
    (sweep,) = (tmp_path / "outputs").iterdir()
    statuses = [job["status"] for job in RunFolder(sweep).read_results()["jobs"]]
    assert statuses == ["interrupted", "not started"]
    assert "Traceback" not in output + (sweep / "seed-0/job.log").read_text()

    _, *again = output.partition("To do what is unfinished:")[2].split()
    shorter = [word.replace("seed=0,1", "seed=0") for word in again]
    assert "Resuming seed-0." in detlab(tmp_path, *shorter, **ONE_THREAD)
    assert_same_run(RunFolder(sweep / "seed-0"), straight.runs[1])


def test_a_repeated_signal_is_one_request_but_a_later_ctrl_c_stops_at_once(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(stopping, "monotonic", lambda: now[0])
    with stopping.listening(at_once=False):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        now[0] = 5
        signal.raise_signal(signal.SIGTERM)
        assert stopping.stop_requested() == signal.SIGINT
        with pytest.raises(Interrupted):
            signal.raise_signal(signal.SIGINT)
    assert not stopping.stop_requested()
