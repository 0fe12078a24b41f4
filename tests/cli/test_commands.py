"""What users type, and what they are told when it is wrong."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from detlab.options import CONF
from detlab.runs import RunFolder
from detlab.weights.published.catalogue import CATALOGUE
from tests import commands
from tests.data import writers
from tests.in_process import command, train, train_arguments

REPOSITORY = Path(__file__).parents[2]


def error_of(*arguments):
    printed = command(*arguments, status=1)
    assert printed.splitlines()[-1].startswith("Error: ")
    assert "Traceback" not in printed
    return printed.splitlines()[-1]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+schedule.lrr=1", "'schedule.lrr' is not a setting here; did you mean 'schedule.lr'?"),
        ("+optim.lrr=1", "'optim' is not a setting here"),
        ("modle=retinanet", "did you mean 'model'?"),
        ("model=retinant", "There is no model named 'retinant'; did you mean 'retinanet'?"),
        ("data.sise=64", "did you mean 'data.size'?"),
        ("trainer.max_epoch=3", "did you mean 'trainer.max_epochs'?"),
        ("model.num_classes=3", "'model.num_classes' is not a setting here"),
        ("data.max_size=500", "data.max_size does nothing with data.resize=longest"),
        ("time=5 minutes", "it should look like 90s, 5m or 1h30m"),
        ("metric=map", "did you mean 'mAP'?"),
        ("metric=mask/mAP", "not defined for this run"),
        ("trainer.precision=16", "needs a GPU"),
        ("trainer.accumulate_grad_batches=3", "make it a multiple of 3"),
        ("seed=0,1", "add -m"),
        ("data.root=no/such/folder", "no/such/folder"),
        ("data.classes=[elipse]", "did you mean 'ellipse'?"),
    ],
)
def test_a_bad_setting_stops_the_run_in_one_sentence(tmp_path, override, message):
    assert message in error_of(*train_arguments(tmp_path, override))
    assert not (tmp_path / "checkpoints").exists()


def test_an_unknown_key_in_an_experiment_file_is_an_error(tmp_path):
    writers.write(
        tmp_path / "conf/experiment/mine.yaml", "# @package _global_\nschedule:\n  learning_rate: 1\n"
    )
    arguments = train_arguments(tmp_path / "run", "experiment=mine", "--config-dir", tmp_path / "conf")
    assert "'schedule.learning_rate' is not a setting" in error_of(*arguments)
    assert RunFolder(tmp_path / "run").read_results()["status"] == "failed"


def test_a_class_that_training_never_saw_is_named(tmp_path):
    splits = writers.random_splits()
    splits["val"].append(writers.Sample("odd", 50, 50, (("bird", (1, 1, 20, 20)),)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(writers.COLOURS, "bird", (9, 9, 9))
        writers.write_voc(tmp_path / "data", splits)
    assert "bird" in error_of(*train_arguments(tmp_path / "run", f"data.root={tmp_path / 'data'}"))


def test_weights_that_cannot_be_downloaded_never_mean_a_random_start(tmp_path):
    printed = commands.detlab(tmp_path, "train", "backbone=resnet18", "logger=none", status=1)
    assert "could not be downloaded" in printed.splitlines()[-1]
    assert "backbone.pretrained=false" in printed.splitlines()[-1]
    assert "Traceback" not in printed


def test_a_trained_run_is_never_overwritten(tmp_path):
    results = train(tmp_path).read_results()
    assert "holds a trained run" in error_of(*train_arguments(tmp_path))
    assert "holds a trained run" in error_of("eval", f"weights={tmp_path}", f"hydra.run.dir={tmp_path}")
    assert RunFolder(tmp_path).read_results() == results


@pytest.mark.parametrize("name", [None, "my runs (2)/épreuve=1, final", "007"])
def test_the_printed_command_can_be_pasted(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    writers.write_voc(tmp_path / "données [v2]", writers.random_splits())
    arguments = train_arguments(name, "data.root=données [v2]")
    printed = command(*(argument for argument in arguments if argument != "hydra.run.dir=None"))
    line = next(line for line in printed.splitlines() if " eval " in line)
    if name is None:
        assert shlex.split(line) == line.split()
    assert "voc07/mAP" in command(*shlex.split(line)[1:], "report=false")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give weights=RUN or predictions=FILE"),
        (["weights=nowhere"], "There is no checkpoint at"),
        (["wieghts=a"], "did you mean 'weights'?"),
        (["weights=a", "predictions=b"], "give one of them"),
        (["predictions=a.json"], "need labels"),
    ],
)
def test_eval_says_what_it_lacks(tmp_path, arguments, message):
    assert message in error_of("eval", *arguments, f"hydra.run.dir={tmp_path}")


@pytest.mark.parametrize(
    ("kind", "metric", "published"), [("bbox", "mAP", 0.504581), ("segm", "mask/mAP", 0.319545)]
)
def test_cocos_sample_results_score_as_published(real_data, tmp_path, kind, metric, published):
    folder = real_data / "coco_eval"
    predictions = f"predictions={folder / f'instances_val2014_fake{kind}100_results.json'}"
    truth = f"data.annotations={folder / 'instances_val2014_100.json'}"
    command("eval", predictions, "data=coco", truth, f"hydra.run.dir={tmp_path}")
    assert RunFolder(tmp_path).read_results()[metric] == pytest.approx(published, abs=5e-7)


def test_the_coco_recipe_is_the_papers():
    config = yaml.safe_load(command("train", "experiment=retinanet_coco", "--cfg", "job"))
    assert [config["data"][key] for key in ("size", "resize", "max_size", "batch_size")] == [
        800,
        "shortest",
        1333,
        16,
    ]
    assert (config["schedule"]["lr"], config["schedule"]["epochs"], config["augment"]) == (
        0.01,
        12,
        {"flip": 0.5},
    )


@pytest.mark.parametrize(
    "override", ["neck=none", "box_loss=giou", "box_loss=l1", "augment=none", "augment=flip"]
)
def test_each_option_trains(tmp_path, override):
    group, option = override.split("=")
    assert train(tmp_path, override, "trainer.max_steps=1").read_results()["choices"][group] == option


def test_list_describes_every_option():
    lines = dict(line.split(maxsplit=1) for line in command("list").splitlines() if line)
    options = {f"{path.parent.name}={path.stem}" for path in CONF.glob("*/*.yaml")}
    assert lines.keys() == options | {f"weights={name}" for name in CATALOGUE}


def test_a_wheel_installed_outside_the_checkout_trains(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, REPOSITORY]
    subprocess.run(build, check=True, capture_output=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        tmp_path / "site",
    ]
    subprocess.run([*install, *tmp_path.glob("*.whl")], check=True, capture_output=True)
    where = "from detlab.options import CONF; print(CONF)"
    site = {"PYTHONPATH": tmp_path / "site"}
    assert commands.detlab(tmp_path, program=(sys.executable, "-c", where), **site).startswith(str(tmp_path))
    commands.detlab(tmp_path, "train", *commands.TINY, "trainer.max_steps=2", **site)
    (run,) = (tmp_path / "outputs").iterdir()
    assert RunFolder(run).read_results()["status"] == "finished"


def test_a_refused_resumption_leaves_the_run_as_it_was(tmp_path):
    run = train(tmp_path)
    before = run.read_config(), run.read_results(), run.best.read_bytes()
    assert "time=5x" in error_of("train", f"resume={tmp_path}", "time=5x")
    run.last.unlink()
    assert "would overwrite best.ckpt" in error_of("train", f"resume={tmp_path}", "trainer.max_epochs=3")
    assert (run.read_config(), run.read_results(), run.best.read_bytes()) == before


def test_a_users_results_file_is_never_overwritten(tmp_path):
    (file := tmp_path / "results.json").write_text("[]")
    assert "would be overwritten" in error_of(
        "eval", f"predictions={file}", "data=shapes", f"hydra.run.dir={tmp_path}"
    )
    assert file.read_text() == "[]"


def test_outputs_never_go_into_the_dataset(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "inside the dataset" in error_of("train", "data.root=.")
    assert not list(tmp_path.iterdir())


def test_relative_images_are_found_under_the_root(tmp_path):
    writers.write_voc(tmp_path / "data", writers.random_splits())
    run = train(tmp_path / "run", f"data.root={tmp_path / 'data'}", "data.images=JPEGImages")
    assert run.read_config()["data"]["images"] == str(tmp_path / "data/JPEGImages")
