"""Sweeps on this machine, in real processes."""

import re
import sys

import pytest

from detlab.runs import RunFolder
from tests.commands import detlab, finish, start
from tests.sweeps.processes import ONE_STEP, worker
from tests.wandb_files import logged_runs


def test_a_sweep_over_devices_gives_one_folder_and_one_wandb_run_for_each_job(straight):
    names = ["trainer.devices-1", "trainer.devices-2"]
    assert sorted(path.name for path in straight.sweep.iterdir() if path.is_dir()) == names
    logged = logged_runs(straight.folder)
    assert [(run.name, run.group, run.exit_code) for run in logged] == [
        (n, straight.sweep.name, 0) for n in names
    ]
    assert len({run.id for run in logged}) == 2
    for devices, run in straight.runs.items():
        assert run.read_config()["trainer"]["devices"] == devices
        assert (run.path / "job.log").read_text().count("Epoch 4") == 1
        assert re.search(rf"{run.path.name} +finished +{run.read_results()['mAP']:.4f}", straight.output)
    assert straight.output.rstrip().endswith(f"compare outputs/{straight.sweep.name}")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_raising_and_a_killed_job_leave_the_rest_to_finish_and_a_rerun_starts_two(tmp_path):
    grid = (
        "train",
        "-m",
        *ONE_STEP,
        "data.batch_size=3,4,8",
        "trainer.accumulate_grad_batches=2",
        "hydra.sweep.dir=s",
    )
    process = start(tmp_path, *grid)
    worker(process, "data.batch_size-4").kill()
    output = finish(process, 1)
    raised, killed, finished = (RunFolder(tmp_path / f"s/data.batch_size-{size}") for size in (3, 4, 8))
    assert [run.read_results()["status"] for run in (raised, killed, finished)] == [
        "failed",
        "failed",
        "finished",
    ]
    assert "data.batch_size-3 failed: data.batch_size=3 does not divide" in output
    assert "data.batch_size-4 failed: The job's process was killed by SIGKILL" in output
    assert "in split_batch" in raised.traceback.read_text()
    assert output.splitlines()[-1] == "Error: 2 of 3 jobs failed; see above."

    before = finished.results.stat().st_mtime_ns
    output = detlab(tmp_path, *grid, status=1)
    assert re.findall(r"Starting (\S+)\.", output) == ["data.batch_size-3", "data.batch_size-4"]
    assert (killed.read_results()["status"], killed.traceback.exists()) == ("finished", False)
    assert finished.results.stat().st_mtime_ns == before


def test_a_meaningless_job_is_skipped_with_its_reason(tmp_path):
    grid = "train", "-m", *ONE_STEP, "trainer.devices=2", "backbone.norm=sync", "hydra.sweep.dir=s"
    assert "job was skipped: backbone.norm=sync needs GPUs" in detlab(tmp_path, *grid)
    results = RunFolder(tmp_path / "s/job").read_results()
    assert (results["status"], results["reason"][:29]) == ("skipped", "backbone.norm=sync needs GPUs")
    assert "Starting" not in detlab(tmp_path, *grid)


def test_a_job_that_cannot_start_fails_alone(tmp_path):
    output = detlab(tmp_path, "train", "-m", "trainer.num_nodes=2,3", status=1)
    assert (
        len(re.findall(r"\] trainer.num_nodes-\d failed: trainer.num_nodes=\d needs a launcher", output)) == 2
    )


def test_the_sweep_and_its_supervisor_never_load_torch(tmp_path):
    check = "import sys, detlab.cli.train, detlab.cli.sweep, detlab.sweeps.clusters; sys.exit('torch' in sys.modules)"
    detlab(tmp_path, program=(sys.executable, "-c", check))
