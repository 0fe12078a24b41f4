"""Sweeps through Hydra's submitit and Ray launchers, on this machine."""

import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from detlab.runs import RunFolder
from tests.commands import detlab, finish, start
from tests.in_process import command
from tests.sweeps.processes import (
    FOUR_EPOCHS,
    ONE_STEP,
    assert_all_end,
    assert_same_run,
    family,
    paused,
    pausing_at,
    signal_all,
    worker,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="clusters run Linux")

SBATCH = """#!/bin/sh
cat "$1" >> "$(dirname "$0")/submitted"
echo "sbatch: error: invalid partition specified" >&2
exit 1
"""


def test_submitit_requeues_a_job_at_its_time_limit_and_the_job_goes_on(tmp_path, straight):
    launcher = "hydra/launcher=submitit_local", "hydra.sweep.dir=s"
    process = start(tmp_path, "train", "-m", *FOUR_EPOCHS, "logger=none", *launcher, **pausing_at(3))
    rank = paused(tmp_path, process)
    signal_all([rank, rank.parent()], signal.SIGUSR2)  # SLURM's warning
    assert re.search(r"job +finished", finish(process))
    assert "Resuming at step 3." in (tmp_path / "s/job/job.log").read_text()
    assert_same_run(RunFolder(tmp_path / "s/job"), straight.runs[1])


def test_the_slurm_preset_asks_for_each_jobs_own_devices_and_a_refusal_is_the_jobs_error(tmp_path):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(SBATCH)
        (tmp_path / name).chmod(0o755)
    grid = (
        "-m",
        "trainer.devices=1,4",
        "trainer.num_nodes=2",
        "hydra/launcher=slurm",
        "hydra.launcher.partition=gpu",
    )
    output = detlab(tmp_path, "train", *grid, status=1, PATH=f"{tmp_path}:{os.environ['PATH']}")
    scripts = (tmp_path / "submitted").read_text()
    assert sorted(re.findall(r"--gpus-per-node=(\d+)", scripts)) == ["1", "4"]
    for line in ("--nodes=2", "--ntasks-per-node=1", "--partition=gpu", "--signal=USR2@180"):
        assert scripts.count(f"#SBATCH {line}\n") == 2
    assert len(re.findall(r"\ntrainer.devices-\d failed: .*invalid partition", output)) == 2


def test_a_private_ray_cluster_runs_a_sweep_past_a_killed_job_and_leaves_nothing_running(tmp_path):
    process = start(tmp_path, "train", "-m", *ONE_STEP, "seed=0,1", "hydra/launcher=ray", "hydra.sweep.dir=s")
    first = worker(process)
    first.suspend()
    everyone, killed = family(process), Path(first.cmdline()[-1]).name
    listening, commands = set(), ""
    for member in everyone:
        with suppress(psutil.Error):  # Ray's idle workers come and go
            listening |= {c.laddr.ip for c in member.net_connections() if c.status == "LISTEN"}
            commands += " ".join(member.cmdline())
    first.kill()
    output = finish(process, 1)
    assert_all_end(everyone)
    assert "raylet" in commands
    assert "dashboard.py" not in commands
    assert listening
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert f"{killed} failed: The job's process was killed by SIGKILL" in output
    statuses = [job["status"] for job in RunFolder(tmp_path / "s").read_results()["jobs"]]
    assert sorted(statuses) == ["failed", "finished"]


def test_only_training_goes_through_a_launcher():
    assert "Only training" in command("eval", "-m", "weights=a,b", "hydra/launcher=ray", status=1)
