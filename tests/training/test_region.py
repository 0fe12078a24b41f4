"""The region family through the commands: masks, proposals and their cache, and R-CNN's later stages."""

import json
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

from detlab.data.pipeline.augment import Augment
from detlab.data.pipeline.sampling import every_class_first
from detlab.data.source import Source
from detlab.data.splits import load_val
from detlab.datamodules import proposals
from detlab.datamodules.base import DetectionDataModule
from detlab.models.parts import build_detector
from detlab.models.region.svms import Features
from detlab.ops.boxes import iou
from detlab.ops.grouping import BoxFinder
from detlab.runs import RunFolder
from detlab.training import solvers, svm_fitting
from detlab.weights.checkpoint import Checkpoint
from tests.helpers import assert_close, composed, make_batch, with_proposals
from tests.in_process import command
from tests.models.zoo import tiny
from tests.options import option

DATA = "data.size=64", "data.train_images=8", "data.val_images=4", "logger=none", "trainer.accelerator=cpu"


def train(folder, *words):
    command("train", *DATA, *words, f"hydra.run.dir={folder}")
    return RunFolder(folder)


def evaluate(folder, *words):
    command("eval", *words, f"hydra.run.dir={folder}")
    return RunFolder(folder)


def test_masks_reach_the_results_and_the_file_scores_the_same(tmp_path):
    words = "trainer.max_steps=2", "model.score_threshold=0", "metric=mask/mAP"
    run = train(tmp_path / "run", *tiny("mask_rcnn"), *words)
    assert json.loads(run.predictions.read_text())[0]["segmentation"]["size"] == [128, 128]
    again = evaluate(tmp_path / "eval", f"predictions={run.predictions}", "data=shapes", "data.val_images=4")
    assert again.read_results()["mask/AR100"] == run.read_results()["mask/AR100"]


def test_a_mask_model_that_finds_nothing_scores_zero(tmp_path):
    run = train(tmp_path, *tiny("mask_rcnn"), "trainer.max_steps=1", "model.score_threshold=1")
    assert run.read_results()["mask/mAP"] == 0


def test_a_mask_model_stops_at_once_on_data_without_masks(tmp_path, real_data):
    words = "model=mask_rcnn", f"data.root={real_data / 'bccd'}", f"hydra.run.dir={tmp_path}"
    assert "has no masks" in command("train", *words, status=1)


@pytest.mark.parametrize("model", ["selective_search", "edge_boxes"])
def test_proposals_that_learn_nothing_are_scored_by_recall_and_resume(tmp_path, model):
    run = train(tmp_path / "run", f"model={model}", "data.size=128")
    results = evaluate(tmp_path / "eval", f"weights={run.path}").read_results()
    assert results["proposals/recall50_at_2000"] == run.read_results()["proposals/recall50_at_2000"] > 0.4
    assert "category_id" not in json.loads(run.predictions.read_text())[0]
    assert "recall" in (tmp_path / "eval" / "report.html").read_text()
    command("train", f"resume={run.path}")
    assert run.read_results()["status"] == "finished"


def shapes(augment=None, **settings):
    data = DetectionDataModule(augment, format="shapes", train_images=3, val_images=3, size=96, **settings)
    data.read_splits()
    return data


def test_cached_proposals_are_those_found_on_the_spot_and_only_timing_finds_them_again(tmp_path, monkeypatch):
    monkeypatch.setenv("DETLAB_CACHE", str(tmp_path))
    detector, data = build_detector(composed("model=selective_search"), 3), shapes()
    fresh = detector.predict(next(iter(data.val_dataloader())))
    data.find_proposals(detector, training=False)
    first, *_ = files = list(tmp_path.rglob("*.npy"))
    assert len(files) == 3
    first.write_bytes(first.read_bytes()[:70])
    shapes().find_proposals(detector, training=False)  # which mends it

    monkeypatch.setattr(BoxFinder, "__call__", None)
    data = shapes()
    data.find_proposals(detector, training=False)
    for cached, found in zip(detector.predict(next(iter(data.val_dataloader()))), fresh, strict=True):
        assert torch.equal(cached.boxes, found.boxes)
    with pytest.raises(TypeError):
        detector.predict(next(iter(shapes().val_dataloader())))


@pytest.mark.parametrize("name", ["standard", "mosaic", "mixup", "ssd"])
def test_proposals_follow_the_augmentation(name, monkeypatch):
    def labelled_boxes(finding, row):
        return np.rint(finding.table.boxes[finding.table.objects_of(row)]).astype(np.int16).tobytes()

    monkeypatch.setattr(proposals._Finding, "__getitem__", labelled_boxes)
    data = shapes(Augment(**option("augment", name)), batch_size=8)
    data.settings = data.settings.model_copy(update={"size": 128})
    data.find_proposals(build_detector(composed("model=edge_boxes"), 3), training=True)
    targets = next(iter(data.train_dataloader())).targets
    assert targets.valid.sum() > 8
    assert (
        iou(targets.boxes[:, :, None], targets.proposals.boxes[:, None]).amax(2)[targets.valid].min() > 0.99
    )


@pytest.mark.parametrize("model", ["rcnn", "sppnet"])
def test_one_command_fits_the_svms_and_the_regression_after_the_fine_tuning(tmp_path, model):
    run = train(tmp_path, *tiny(model), "trainer.max_epochs=3", "proposals.count=100")
    detector = Checkpoint.load(run.best).detector()
    assert detector.fitted
    assert detector.svms[:, :-1].any(1).all()
    assert detector.regressors.any()
    assert [row["step"] for row in run.read_history() if "val/mAP" in row] == [6]


def test_an_svms_positives_are_the_objects_and_its_negatives_overlap_its_class_by_under_three_tenths(
    monkeypatch,
):
    boxes = [(0, 0, 100, height) for height in (29, 31, 59, 61)]
    batch = with_proposals(make_batch([(128, 128)], [[(0, 0, 100, 100, 1)]]), [boxes])
    detector = build_detector(composed(*tiny("sppnet")), 2)
    monkeypatch.setattr(detector, "features", lambda _, boxes, __: Features(boxes[:, 3:], boxes[:, 3:]))
    assert [each.tolist() for each in svm_fitting._objects(detector, batch, nullcontext)] == [[[100]], [1]]
    svms = [solvers.MinedSVM(torch.ones(1, 1), 1, 1)] * 2
    found = svm_fitting._findings(detector, batch, nullcontext, svms, torch.tensor([9, 9]))
    assert [each.flatten().tolist() for each in found.negatives] == [[29, 31, 59, 61], [29]]
    assert [pooled.flatten().tolist() for pooled, _ in found.near] == [[], [61]]


def test_a_short_fit_sees_every_class_and_a_late_one_stops_after_an_exchange():
    table = load_val(Source(format="shapes", val_images=50))
    table = replace(table, labels=(table.image_of_each_object() == 31).astype(np.int32))
    rows, essential = every_class_first(table, seed=0)
    assert (sorted(rows), essential, 31 in rows[:2]) == (list(range(50)), 2, True)
    assert list(svm_fitting._from_all_ranks(iter(range(50)), deadline=0)) == [0, 1, 2, 3]


def test_mining_finds_the_svm_of_all_the_negatives_while_holding_few(monkeypatch):
    torch.manual_seed(0)
    positives, negatives = torch.randn(100, 8) + 1.5, torch.randn(10_000, 8)
    whole, mined = (solvers.MinedSVM(positives, 5, 0.001) for _ in range(2))
    whole.add(negatives)
    monkeypatch.setattr(solvers, "NEW_BEFORE_SOLVING", 50)
    for image in negatives.split(100):
        mined.add(mined.hardest(image))
    mined.solve()
    assert_close(mined.weights, whole.weights, tolerance=0.05)
    assert sum(map(len, mined.negatives)) < 500


@pytest.mark.parametrize("samples", [10, 200])
def test_ridge_regression_is_scikit_learns_on_features_of_mean_norm_20(samples):
    torch.manual_seed(0)
    features, targets = torch.rand(samples, 30), torch.randn(samples, 4)
    scaled = features * 20 / features.norm(dim=1).mean()
    weights = svm_fitting.ridge_regression(features, targets, 1000)
    expected = Ridge(1000).fit(scaled.numpy(), targets.numpy()).predict(scaled.numpy())
    assert_close(features @ weights[:-1] + weights[-1], torch.from_numpy(expected))
