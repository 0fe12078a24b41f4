"""Sweeps from the command line to the table, with stand-ins for the jobs' processes and the GPUs."""

import math
import re
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
from filelock import FileLock

from detlab.options import CONF
from detlab.runs import RunFolder
from detlab.sweeps import local, scheduling, sweep
from detlab.sweeps.folders import name_for
from detlab.sweeps.outcomes import write_status
from detlab.training.config import TrainConfig
from tests.in_process import command


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """`started` has each job's name, config and GPUs, and the GPUs of each job that was running beside it."""
    state = SimpleNamespace(gpus=[], started=[], running=[], fails=lambda config: False)

    class PretendRanks:
        def __init__(self, config, run, *, in_sweep, gpus):
            self.config, self.run, self.gpus, self.name = config, run, gpus, run.path.name
            self.beside, self.turns, self.stopped = [job.gpus for job in state.running], 3, False
            state.started.append(self)
            state.running.append(self)

        def stop(self, number):
            self.stopped = True

        def poll(self):
            self.turns -= 1
            if state.fails(self.config):
                write_status(self.config, self.run, "failed", error="It broke.")
            elif self.stopped:
                write_status(self.config, self.run, "interrupted")
            elif self.turns:
                return False
            else:
                write_status(self.config, self.run, "finished", **pretend_scores(self.config))
            state.running.remove(self)
            return True

    def run(*arguments, status=0):
        state.started.clear()
        state.output = command("train", *arguments, "hydra.sweep.dir=s", status=status)
        return [job.name for job in state.started]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(local, "Ranks", PretendRanks)
    monkeypatch.setattr(sweep, "visible_gpus", lambda: state.gpus)
    monkeypatch.setattr(scheduling, "sleep", lambda seconds: None)
    state.run, state.folder = run, tmp_path / "s"
    return state


def pretend_scores(config):
    """Best at a rate of 1e-3 with FPN; a larger input is more accurate and slower."""
    tuned = math.exp(-(math.log10(config["schedule"]["lr"] / 1e-3) ** 2))
    size = config["data"]["size"]
    return {
        "mAP": tuned * (1 if config["neck"]["name"] == "fpn" else 0.5) * size / (size + 32),
        "fps": 1e4 / size,
    }


def test_eight_gpus_run_four_jobs_of_two_at_once_and_never_share_one(machine):
    machine.gpus = list("76543210")
    machine.run("-m", "trainer.devices=2", "seed=range(6)")
    assert [job.gpus for job in machine.started[:4]] == [["7", "6"], ["5", "4"], ["3", "2"], ["1", "0"]]
    assert max(len(job.beside) for job in machine.started) == 3
    assert not any(set(job.gpus) & set(other) for job in machine.started for other in job.beside)
    assert len(machine.started) == 6


def test_a_job_on_the_cpu_has_the_machine_to_itself(machine):
    machine.gpus = ["0", "1"]
    machine.run("seed=0,1", "-m", "trainer.accelerator=cpu,auto")
    assert [(job.gpus, job.beside) for job in machine.started] == [([], []), (["0"], [])] * 2


def test_parallel_caps_the_jobs_and_too_many_devices_do_not_wait_for_ever(machine):
    machine.gpus = ["0", "1"]
    machine.run("-m", "trainer.devices=1,3", "seed=0,1", "sweep.parallel=1")
    assert [(job.gpus, job.beside) for job in machine.started] == [(["0"], [])] * 2 + [(["0", "1"], [])] * 2


@pytest.mark.parametrize(
    ("named", "expected"), [(None, ["0", "1"]), ("3, GPU-ab,9", ["3", "GPU-ab"]), ("", [])]
)
def test_gpus_go_by_the_names_in_cuda_visible_devices(monkeypatch, named, expected):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if named is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named)
    monkeypatch.setattr("shutil.which", lambda program: program)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=b"2\n"))
    assert local.visible_gpus() == expected


def test_a_grown_reordered_or_moved_grid_runs_only_what_is_new(machine):
    assert machine.run("-m", "seed=0,1,1") == ["seed-0", "seed-1"]
    assert RunFolder(machine.folder / "seed-0").read_config()["logger"]["group"] == "s"
    assert machine.run("-m", "neck=none,fpn", "seed=1,0") == ["neck-none_seed-1", "neck-none_seed-0"]
    assert re.search(r"\n  seed-1 +finished", machine.output)
    machine.folder.rename("moved")
    assert "Starting" not in command("train", "-m", "seed=0,1", "hydra.run.dir=moved")


def test_a_job_with_another_config_never_takes_a_used_folder(machine):
    machine.run("-m", "seed=0,1")
    before = (machine.folder / "seed-0/config.yaml").read_text()
    assert machine.run("-m", "seed=0,1", "schedule.lr=0.1") == ["seed-0_2", "seed-1_2"]
    assert (machine.folder / "seed-0/config.yaml").read_text() == before
    assert machine.run("-m", "seed=0,1", "schedule.lr=1e-1") == []


def test_a_job_that_another_process_holds_is_awaited(machine, monkeypatch):
    machine.fails = lambda config: True
    machine.run("-m", "seed=0,1", status=1)
    machine.fails = lambda config: False
    lock = FileLock(RunFolder(machine.folder / "seed-0").lock)
    lock.acquire()
    monkeypatch.setattr(scheduling, "sleep", lambda seconds: machine.running or lock.release())
    assert machine.run("-m", "seed=0,1") == ["seed-1", "seed-0"]


def test_fail_fast_interrupts_the_others_and_starts_no_more(machine):
    machine.gpus, machine.fails = ["0", "1"], lambda config: config["seed"] == 0
    machine.run("-m", "seed=0,1,2", "sweep.fail_fast=true", status=1)
    results = RunFolder(machine.folder).read_results()
    assert [job["status"] for job in results["jobs"]] == ["failed", "interrupted", "not started"]
    assert results["status"] == "failed"


@pytest.mark.parametrize(
    ("varied", "name"),
    [
        ({"schedule.lr": "0.001", "data.size": "[320,640]"}, "schedule.lr-0.001_data.size-320-640"),
        ({"data.root": "'../my data/é=(1)'"}, "data.root-my-data-1"),
        ({"data.val": "'猫'"}, "data.val"),
    ],
)
def test_folder_names_can_be_pasted(varied, name):
    assert name_for(varied) == name == shlex.quote(name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "neck=fpn,nnoe"], "did you mean 'none'"),
        (["sweep=optuna", "neck=fpn,nnoe"], "did you mean 'none'"),
        (["-m", "schedule.lr=interval(0.1,1)"], "add sweep=optuna"),
        (["sweep=optuna", "schedule.lr=tag(log,interval(0,1))"], "must rise, from above 0"),
        (["sweep=optuna", "schedule.lr=0.1"], "nothing to vary"),
        (["sweep=optuna", "sweep.trails=3"], "did you mean 'sweep.trials'"),
        (["-m", "seed=0,1", "sweep.against_fps=true"], "only affects a search"),
        (["-m", "seed=range(10000000000)"], "more than 10,000 jobs"),
        (["-m", "seed=0,1", "hydra.sweep.subdir=x"], "leave hydra.sweep.subdir out"),
        (["hydra/launcher=slurm"], "add -m"),
        (["-m", "hydra/launcher=slurm", "hydra.launcher.tasks_per_node=2"], "set trainer.devices"),
    ],
)
def test_a_mistake_stops_the_sweep_before_anything_is_written(machine, arguments, message):
    assert machine.run(*arguments, status=1) == []
    assert message in machine.output.splitlines()[-1]
    assert not machine.folder.exists()


def test_a_sweep_under_torchrun_is_refused(machine, monkeypatch):
    for name, value in {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    machine.run("-m", "seed=0,1", status=1)
    assert "would run the whole sweep" in machine.output


def test_a_missing_extra_is_named(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    monkeypatch.delitem(sys.modules, "detlab.sweeps.search", raising=False)
    machine.run("sweep=optuna", status=1)
    assert "pip install '.[optuna]'" in machine.output


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in (CONF / "sweep").glob("*.yaml") if path.stem != "zoo")
)
def test_each_ready_sweep_needs_no_flag_and_makes_valid_jobs(machine, name):
    searches = "trials" in command("train", f"sweep={name}", "--cfg", "job")
    assert len(machine.run(f"sweep={name}", *["sweep.trials=3"] * searches)) >= 3
    for job in machine.started:
        TrainConfig.parse(job.config)


def test_a_search_over_a_group_and_a_number_closes_in_and_turns_from_failures(machine):
    machine.fails = lambda config: config["schedule"]["lr"] < 1e-5
    space = "sweep=optuna", "neck=fpn,none", "schedule.lr=tag(log,interval(1e-7,1e-1))"
    machine.run(*space, "sweep.trials=30", status=1)
    scores = [pretend_scores(job.config)["mAP"] for job in machine.started]
    assert max(scores) > 0.79  # of 0.8
    assert sum(scores[-10:]) > 2 * sum(scores[:10])
    assert re.search(rf"FPS  seconds\n +trial-{scores.index(max(scores)) + 1} ", machine.output)


def test_a_rerun_of_a_search_retries_what_failed_and_adds_new_points(machine):
    machine.fails = lambda config: len(machine.started) == 2
    assert machine.run("sweep=optuna", "sweep.trials=3", status=1) == ["trial-1", "trial-2", "trial-3"]
    rates = [job.config["schedule"]["lr"] for job in machine.started]
    machine.fails = lambda config: False
    assert machine.run("sweep=optuna", "sweep.trials=5") == ["trial-2", "trial-4", "trial-5"]
    again, *new = (job.config["schedule"]["lr"] for job in machine.started)
    assert again == rates[1]
    assert not set(new) & set(rates)


def test_a_search_against_fps_keeps_fast_settings_in_play(machine):
    def sizes(against_fps):
        space = "sweep=optuna", "schedule.lr=1e-3", "data.size=int(interval(64,1024))", "sweep.trials=20"
        machine.run(*space, f"sweep.against_fps={against_fps}")
        machine.folder.rename(f"against-{against_fps}")
        return sorted(job.config["data"]["size"] for job in machine.started[-10:])

    assert sizes(True)[2] < 512 < sizes(False)[2]


def test_a_search_ends_when_it_has_tried_everything(machine):
    assert len(machine.run("sweep=optuna", "schedule.lr=1e-3", "neck=fpn,none", "seed=0,1")) == 4
