"""W&B runs, read back from their files or received by a stand-in server on loopback."""

import json
import os
import re
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from detlab.errors import DetlabError
from detlab.runs import RunFolder
from detlab.training import checkpointing
from tests import commands
from tests.in_process import command, train_arguments
from tests.wandb_files import logged_runs
from tests.wandb_server import wandb_server

JOB = sys.executable, str(Path(__file__).with_name("wandb_job.py"))
WANDB = sys.executable, "-m", "wandb"
IMPATIENT = {"START_TIMEOUT": 3, "UPLOAD_TIMEOUT": 1, "GRACE": 2}
linux = pytest.mark.skipif(sys.platform != "linux", reason="finds W&B's helper process through /proc")


def start_job(folder, variables=None, program=JOB, **options):
    words = [f"{key}={json.dumps(value)}" for key, value in options.items()]
    return commands.start(folder, "run", *words, program=program, **variables or {})


def job(folder, variables=None, status=0, **options):
    return commands.finish(start_job(folder, variables, **options), status)


def read_until(process, word):
    return next(line for line in process.stdout if line.startswith(word))


def status_of(folder):
    return RunFolder(folder / "run").read_results()["status"]


@pytest.fixture
def server():
    with wandb_server() as server:
        yield server


@pytest.fixture
def train(tmp_path):
    """Real training in this process, with W&B offline and under a temporary home."""

    def train(name, *overrides, status=0):
        arguments = [word for word in train_arguments(tmp_path / name, *overrides) if word != "logger=none"]
        with mock.patch.dict(os.environ, commands.environment(tmp_path), clear=True):
            command(*arguments, status=status)
        [logged] = logged_runs(tmp_path / name)
        return logged, RunFolder(tmp_path / name).read_results()

    return train


def test_the_summary_is_all_from_the_best_checkpoint(train, monkeypatch):
    real, epochs = checkpointing.score, iter([(0.1, 0.2), (0.3, 0.4), (0.2, 0.9)])

    def scripted(*arguments, **options):
        scores, (mean, ap50) = real(*arguments, **options), next(epochs)
        per_class = dict.fromkeys(scores.per_class, mean)
        return replace(scores, metrics=scores.metrics | {"mAP": mean, "AP50": ap50}, per_class=per_class)

    monkeypatch.setattr(checkpointing, "score", scripted)
    logged, results = train("a", "trainer.max_epochs=3", "trainer.check_val_every_n_epoch=1", "neck=none")

    assert [row["val/AP50"] for row in logged.history if "val/AP50" in row] == [0.2, 0.4, 0.9]
    assert [logged.summary[key] for key in ("mAP", "AP50", "best_epoch")] == [0.3, 0.4, 2]
    assert not [key for key in logged.summary if key.startswith("val/")]
    assert all(logged.summary[key] == results[key] > 0 for key in ("fps", "params", "gflops"))
    assert {row["class"]: row["AP"] for row in logged.table("per_class")} == results["per_class"]
    assert set(results["per_class"].values()) == {0.3}
    assert len(logged.table("pr_curves_table")) == 101 * len(results["per_class"])
    assert logged.config["choices"] == results["choices"]
    assert (logged.config["choices"]["neck"], logged.config["model"]["width"]) == ("none", 16)


def test_each_job_is_a_run_of_its_own_and_only_one_that_asks_sends_images(train, monkeypatch):
    first, _ = train("a", "logger.group=sweep", "seed=0")
    with monkeypatch.context() as patch:
        patch.setattr(checkpointing, "score", mock.Mock(side_effect=DetlabError("No.")))
        second, _ = train("b", "logger.group=sweep", "seed=1", status=1)
    third, _ = train("c", "logger.group=sweep", "seed=2", "logger.images=true")

    runs = first, second, third
    assert len({run.id for run in runs}) == 3
    assert [(run.name, run.group, run.config["seed"], run.exit_code) for run in runs] == [
        ("a", "sweep", 0, 0),
        ("b", "sweep", 1, 1),
        ("c", "sweep", 2, 0),
    ]
    held = [path for path in (first.folder / "files").rglob("*") if path.is_file()]
    assert [path.suffixes[-2:] for path in held] == [[".table", ".json"]] * 2
    assert len(first.files) == 2
    assert not first.artifact_files
    assert sum(name.endswith(".jpg") for name in third.files) == 5


@pytest.mark.parametrize(("fault", "code"), [("error", 1), ("sigterm", 143)])
def test_a_job_that_ends_early_has_its_true_exit_code_and_no_best_figures(tmp_path, server, fault, code):
    job(tmp_path, server.variables(), status=code, fault=fault)
    assert server.exit_codes == [code]
    assert not {"mAP", "val/mAP"} & set(server.summary)


def test_of_600_classes_all_are_in_the_table_and_the_commonest_have_curves(tmp_path):
    job(tmp_path, classes=600)
    [logged] = logged_runs(tmp_path)
    assert len(logged.table("per_class")) == 600
    assert {row["class"] for row in logged.table("pr_curves_table")} == {
        f"class {n}" for n in range(580, 600)
    }


def test_a_user_who_is_logged_in_goes_online(tmp_path, server):
    output = job(tmp_path, server.variables(), group="sweep")
    [(name, run)] = server.runs.items()
    assert f"W&B: {server.url}/tester/detlab/runs/{name}" in output
    assert (run["groupName"], server.exit_codes, server.summary["mAP"]) == ("sweep", [0], 0.5)
    assert "val/mAP" not in server.summary
    assert server.summary["per_class"]["path"] in server.uploads


@pytest.mark.parametrize(
    ("key", "failing", "options", "reason", "asks"),
    [
        (None, {}, {}, "nobody is logged in", False),
        ("short", {}, {}, "the stored login is not usable", False),
        ("f" * 40, {}, {"mode": "offline"}, "mode is set to offline", False),
        ("f" * 40, {"GET": 503}, {}, "is failing", True),
        ("f" * 40, {"POST": 401}, {}, "the server did not take the run", True),
        ("f" * 40, {"POST": 500}, {"timeouts": IMPATIENT}, "the server did not take the run", True),
    ],
)
def test_otherwise_the_run_is_kept_offline(tmp_path, server, key, failing, options, reason, asks):
    server.status |= failing
    output = job(tmp_path, server.variables(key), **options)
    assert re.search(f"W&B is offline, as .*{reason}.*: wandb sync run/wandb\n", output)
    [logged] = [run for run in logged_runs(tmp_path) if run.folder.name.startswith("offline")]
    assert (logged.summary["mAP"], logged.exit_code, bool(server.requests)) == (0.5, 0, asks)


def test_a_server_that_is_gone_means_offline(tmp_path):
    with wandb_server() as server:
        variables = server.variables()
    assert f"{server.url} does not answer" in job(tmp_path, variables)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_no_prompt(tmp_path, server):
    # Its input stays open, so that a prompt would wait for ever.
    on_terminal = "import os, pty, sys; os.dup2(os.pipe()[0], 0); sys.exit(pty.spawn(sys.argv[1:]))"
    output = job(tmp_path, server.variables(None), program=(sys.executable, "-c", on_terminal, *JOB))
    assert output == "W&B is offline, as nobody is logged in. To upload the run later: wandb sync run/wandb\n"


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_an_offline_run_opens_only_unix_sockets(tmp_path, server):
    tracer = "strace", "-f", "-o", tmp_path / "trace", "-e", "trace=connect,sendto,sendmsg,sendmmsg"
    job(tmp_path, server.variables(None), program=(*map(str, tracer), *JOB))
    assert set(re.findall(r"sa_family=(\w+)", (tmp_path / "trace").read_text())) == {"AF_UNIX"}


def test_disabled_leaves_no_trace(tmp_path):
    assert job(tmp_path, {"WANDB_MODE": "disabled"}) + job(tmp_path, mode="disabled") == ""
    assert not (tmp_path / "run" / "wandb").exists()


@pytest.mark.parametrize("options", [{"project": "a/b"}, {"tags": [""]}])
def test_a_name_that_wandb_refuses_stops_the_job_at_once(tmp_path, options):
    job(tmp_path, status=1, **options)
    assert RunFolder(tmp_path / "run").read_results()["error"].startswith("W&B refuses logger.project or")


def test_a_resumed_run_syncs_as_one_from_a_copy_of_its_folder(tmp_path, server):
    there, here = tmp_path / "cluster", tmp_path / "laptop"
    job(there, fault="sigterm", status=143)
    assert "earlier part has yet to be uploaded" in job(there, server.variables(), steps=[2, 3])
    shutil.copytree(there / "run", here / "run")
    shutil.rmtree(there)

    commands.detlab(here, "sync", "run/wandb", program=WANDB, **server.variables())
    assert len(server.runs) == 1
    assert [row["step"] for row in server.history if "train/loss" in row] == [1, 2, 3]
    assert (server.exit_codes, server.summary["mAP"]) == ([143, 0], 0.5)
    for key in "per_class", "pr_curves_table":
        assert json.loads(server.uploads[server.summary[key]["path"]])["data"][0][0].startswith("class")


def test_a_server_that_fails_midway_costs_nothing(tmp_path, server):
    process = start_job(
        tmp_path, server.variables(), fault="wait", timeouts=IMPATIENT | {"START_TIMEOUT": 30}
    )
    read_until(process, "waiting")
    server.status |= {"POST": 500, "PUT": 500}
    process.send_signal(signal.SIGUSR1)
    advice = re.search("`wandb (sync .*)` sends it", commands.finish(process))
    assert (status_of(tmp_path), server.exit_codes) == ("finished", [])

    server.status |= {"POST": 200, "PUT": 200}
    commands.detlab(tmp_path, *advice[1].split(), program=WANDB, **server.variables())
    assert (server.summary["mAP"], server.exit_codes) == (0.5, [0])


def test_ctrl_c_ends_the_wait_for_an_upload_and_keeps_the_results(tmp_path, server):
    process = start_job(tmp_path, server.variables(), fault="wait", timeouts={"GRACE": 1})
    read_until(process, "waiting")
    server.status["PUT"] = 500
    process.send_signal(signal.SIGUSR1)
    assert server.upload_tried.wait(commands.TIMEOUT)
    process.send_signal(signal.SIGINT)
    assert "as it was interrupted" in read_until(process, "Warning")
    server.status["PUT"] = 200
    commands.finish(process)
    assert status_of(tmp_path) == "finished"


@linux
@pytest.mark.parametrize("fault", ["helper dies", "helper freezes"])
def test_training_outlives_wandbs_helper_process(tmp_path, fault):
    process = start_job(tmp_path, fault=fault, steps=list(range(1, 3000)), timeouts=IMPATIENT)
    helper = int(read_until(process, "helper").split()[1])
    try:
        assert process.wait(commands.TIMEOUT) == 0
    finally:
        if fault == "helper freezes":
            os.kill(helper, signal.SIGKILL)
    assert process.stdout.read().count("Warning: W&B may lack part of this run") == 1
    assert status_of(tmp_path) == "finished"
