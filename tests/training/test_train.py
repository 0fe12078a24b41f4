"""Whole runs, as `detlab train` and `detlab eval` make them."""

import json
import os
import signal
from dataclasses import replace

import pytest
import torch
from PIL import Image

from detlab.models.dense.detector import DenseDetector
from detlab.runs import RunFolder
from detlab.training import checkpointing
from detlab.training.module import DetectionModule
from detlab.weights.checkpoint import Checkpoint
from tests import commands
from tests.data import writers
from tests.in_process import command, train, train_arguments


def figures(run, key):
    return [row[key] for row in run.read_history() if key in row]


def write_coco(root, splits, ids):
    """`ids` maps each split to its categories, as {name: id}."""
    writers.write_coco(root, splits)
    for split, samples in splits.items():
        content = writers.coco_content(samples, ids[split])
        next(root.rglob(f"*{split}*.json")).write_text(json.dumps(content))
    return f"data.root={root}"


def act_at_step(monkeypatch, hook, step, action):
    original = getattr(DetectionModule, hook)

    def hooked(module, *arguments):
        if module.progress.step == step:
            action()
        return original(module, *arguments)

    monkeypatch.setattr(DetectionModule, hook, hooked)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A run long enough to learn four images by heart."""
    folder = tmp_path_factory.mktemp("learned")
    writers.write_coco(folder / "data", {"train": writers.random_splits(train=4)["train"]})
    overrides = f"data.root={folder / 'data'}", "data.train=train", "data.val=train", "data.batch_size=4"
    arguments = train_arguments(
        folder / "run", *overrides, "model.width=64", "schedule.lr=2e-3", "trainer.max_steps=150"
    )
    return RunFolder(folder / "run"), command(*arguments)


def test_the_default_recipe_learns_a_few_images(learned):
    assert learned[0].read_results()["AP50"] > 0.9


def test_a_run_folder_holds_what_the_contract_says(learned):
    run, printed = learned
    results = run.read_results()
    assert results["status"] == "finished"
    assert results["choices"].items() >= {"model": "retinanet", "neck": "fpn", "data": "coco"}.items()
    assert all(
        results[key] > 0 for key in ("train_seconds", "params", "gflops", "fps", "mAP", "AP75", "AR100")
    )
    assert results["per_class"].keys() == set(writers.CLASSES)
    assert "AP_large" not in results
    assert results["mAP"] == max(figures(run, "val/mAP"))
    assert run.read_config()["trainer"]["max_steps"] == 150
    assert Image.open(run.curves).size == (1200, 360)
    assert len(list(run.samples.glob("*.jpg"))) == 4
    assert "4 images (1 without objects)" in printed
    assert "random weights" in printed


def test_a_new_process_repeats_the_logged_score_from_the_checkpoint_alone(learned, tmp_path):
    run, _ = learned
    (tmp_path / "alone.ckpt").write_bytes(run.best.read_bytes())
    commands.detlab(tmp_path, "eval", "weights=alone.ckpt")
    (again,) = map(RunFolder, (tmp_path / "outputs").iterdir())
    logged = run.read_results()
    assert all(again.read_results()[key] == logged[key] for key in ("mAP", "AP50", "AR100", "per_class"))
    assert again.report.stat().st_size > 1000


def test_a_runs_predictions_file_scores_as_the_run_did(learned, tmp_path):
    run, _ = learned
    data = f"data.root={run.read_config()['data']['root']}", "data.val=train"
    command(
        "eval", f"predictions={run.predictions}", *data, "backend=pycocotools", f"hydra.run.dir={tmp_path}"
    )
    assert RunFolder(tmp_path).read_results()["mAP"] == pytest.approx(run.read_results()["mAP"], abs=1e-9)


def test_eval_joins_another_datasets_classes_by_name_and_writes_its_ids(learned, tmp_path):
    run, _ = learned
    splits = {"val": writers.random_splits(train=4)["train"]}
    root = write_coco(tmp_path / "data", splits, {"val": {"bicycle": 5, "car": 0, "person": 77}})
    command("eval", f"weights={run.path}", root, "report=false", f"hydra.run.dir={tmp_path / 'eval'}")
    again = RunFolder(tmp_path / "eval")
    assert again.read_results()["per_class"] == pytest.approx(run.read_results()["per_class"])
    assert {row["category_id"] for row in json.loads(again.predictions.read_text())} == {5, 0, 77}


def test_max_dets_caps_the_model_and_the_evaluator_alike(learned, tmp_path):
    printed = command(
        "eval", f"weights={learned[0].path}", "max_dets=2", "report=false", f"hydra.run.dir={tmp_path}"
    )
    assert len(json.loads(RunFolder(tmp_path).predictions.read_text())) <= 2 * 4
    assert RunFolder(tmp_path).read_results()["AR2"] < 1
    assert "more than max_dets=2" in printed


def test_category_ids_change_nothing_and_come_back_out(tmp_path):
    losses = []
    for ids in [(0, 1, 2), (1, 2, 3), (0, 7, 90)]:
        categories = dict(zip(writers.CLASSES, ids, strict=True))
        root = write_coco(
            tmp_path / f"data{ids[2]}", writers.random_splits(), {"train": categories, "val": categories}
        )
        run = train(tmp_path / f"run{ids[2]}", root, "model.score_threshold=0", "max_dets=3000")
        assert {row["category_id"] for row in json.loads(run.predictions.read_text())} == set(ids)
        losses.append(figures(run, "train/loss"))
    assert losses[0] == losses[1] == losses[2]


def test_last_is_the_last_epoch_and_best_the_best(tmp_path, monkeypatch):
    stubs, score = iter([(0.1, 0.2), (0.3, 0.4), (0.2, 0.9), (0.25, 0.5)]), checkpointing.score

    def stubbed(*arguments, **options):
        return replace(
            score(*arguments, **options), metrics=dict(zip(("mAP", "AP50"), next(stubs), strict=True))
        )

    monkeypatch.setattr(checkpointing, "score", stubbed)
    run = train(tmp_path, "trainer.max_epochs=4")
    assert (Checkpoint.load(run.last).epoch, Checkpoint.load(run.best).epoch) == (4, 2)
    assert (run.read_results()["mAP"], run.read_results()["AP50"]) == (0.3, 0.4)


def test_swept_rates_reach_the_optimiser(tmp_path):
    for rate in (0.001, 0.02):
        run = train(tmp_path / str(rate), "schedule=1x", f"schedule.lr={rate}", "trainer.max_steps=20")
        groups = Checkpoint.load(run.last).training["optimizer"]["param_groups"]
        assert max(figures(run, "train/lr")) == pytest.approx(rate)
        assert [group["lr"] for group in groups] == pytest.approx([rate / 100] * 4)


def test_a_meaningless_combination_stops_before_the_data_is_looked_for(tmp_path):
    words = "backbone=swin_t", "backbone.dcn=v2", f"data.root={tmp_path / 'absent'}"
    assert "backbone.dcn" in command("train", *words, f"hydra.run.dir={tmp_path / 'run'}", status=1)


@pytest.mark.parametrize(
    ("hook", "step"),
    [
        ("on_train_batch_start", 2),
        ("on_train_batch_start", 7),
        ("on_validation_start", 4),
        ("on_validation_start", 8),
    ],
)
def test_a_resumed_run_is_the_uninterrupted_run_bit_for_bit(tmp_path, monkeypatch, hook, step):
    settings = "trainer.max_epochs=4", "trainer.log_every_n_steps=1", "trainer.accumulate_grad_batches=2"
    straight = train(tmp_path / "straight", *settings)
    with monkeypatch.context() as patch:
        act_at_step(patch, hook, step, lambda: signal.raise_signal(signal.SIGTERM))
        resumed = train(tmp_path / "resumed", *settings, status=143)
    assert resumed.read_results()["status"] == "interrupted"
    command("train", f"resume={resumed.path}")

    for key in ("train/lr", "train/loss", "val/mAP"):
        assert figures(resumed, key) == figures(straight, key)
    expected, actual = Checkpoint.load(straight.last), Checkpoint.load(resumed.last)
    torch.testing.assert_close(actual.weights, expected.weights, rtol=0, atol=0)
    torch.testing.assert_close(
        actual.training["raw_weights"], expected.training["raw_weights"], rtol=0, atol=0
    )
    assert resumed.read_results()["status"] == "finished"


def test_resume_refuses_what_the_checkpoint_would_undo_and_may_lengthen_a_run(tmp_path):
    run = train(tmp_path)
    assert "'schedule.lr' can't change" in command("train", f"resume={tmp_path}", "schedule.lr=1", status=1)
    assert run.read_results()["status"] == "finished"
    command("train", f"resume={tmp_path}", "trainer.max_epochs=3")
    assert (run.read_results()["steps"], len(figures(run, "val/mAP"))) == (6, 3)


def test_a_time_budget_ends_the_run_and_is_stored(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("detlab.training.pacing.monotonic", lambda: now[0])
    loss = DenseDetector.loss
    monkeypatch.setattr(
        DenseDetector, "loss", lambda *arguments: (now.append(now.pop() + 2), loss(*arguments))[1]
    )
    run = train(tmp_path, "time=1m", "trainer.log_every_n_steps=1")
    assert 56 <= run.read_results()["train_seconds"] <= 60
    assert Checkpoint.load(run.last).training["progress"]["seconds"] == run.read_results()["train_seconds"]
    rates = figures(run, "train/lr")
    assert rates[-1] < 0.1 * max(rates)


def poison_box_loss(monkeypatch, steps):
    loss, calls = DenseDetector.loss, iter(range(10**6))

    def poisoned(detector, batch):
        terms = loss(detector, batch)
        return terms | {"box": terms["box"] * torch.nan} if next(calls) in steps else terms

    monkeypatch.setattr(DenseDetector, "loss", poisoned)


def test_a_passing_nan_costs_one_step(tmp_path, monkeypatch):
    poison_box_loss(monkeypatch, [2])
    run = train(tmp_path)
    assert figures(run, "train/skipped_steps") == [1]
    assert all(value.isfinite().all() for value in Checkpoint.load(run.last).weights.values())


def test_a_lasting_nan_stops_the_run_and_spares_the_checkpoint(tmp_path, monkeypatch):
    poison_box_loss(monkeypatch, range(4, 10**6))
    printed = command(*train_arguments(tmp_path, "trainer.max_epochs=10"), status=1)
    run = RunFolder(tmp_path)
    assert "Error: The box loss has not been finite" in printed
    assert "on images such as" in run.read_results()["error"]
    assert (run.read_results()["status"], Checkpoint.load(run.last).step) == ("failed", 4)


def test_an_unreadable_image_stops_the_run_and_spares_the_checkpoint(tmp_path, monkeypatch):
    writers.write_coco(tmp_path / "data", writers.random_splits())
    image = next(tmp_path.rglob("train_0002.*"))
    act_at_step(monkeypatch, "on_validation_start", 2, lambda: os.truncate(image, 100))
    printed = command(
        *train_arguments(tmp_path / "run", f"data.root={tmp_path / 'data'}", "trainer.max_epochs=6"), status=1
    )
    assert image.name in printed.splitlines()[-1]
    assert Checkpoint.load(RunFolder(tmp_path / "run").last).step >= 2


@pytest.mark.parametrize("precision", ["bf16-mixed", "32"])
def test_the_precision_asked_for_is_used_and_recorded(tmp_path, precision):
    run = train(tmp_path, f"trainer.precision={precision}")
    assert run.read_results()["timing"]["precision"] == {"32": "float32", "bf16-mixed": "bfloat16"}[precision]
    assert Checkpoint.load(run.best).mixed_precision == (precision != "32")
