"""Training from weights=: what is kept, what starts afresh, and what is refused."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch

from detlab.data.class_map import ClassMap
from detlab.data.source import Source
from detlab.data.splits import load_splits
from detlab.data.table import Classes
from detlab.errors import DetlabError
from detlab.models.parts import build_detector, complete_architecture
from detlab.runs import RunFolder
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.opening import open_weights
from detlab.weights.published.catalogue import CATALOGUE, is_name
from detlab.weights.transfer import transfer
from tests import commands
from tests.data.writers import random_splits, write_coco
from tests.helpers import composed, make_batch, with_proposals
from tests.in_process import command, train
from tests.models.zoo import MODELS, tiny
from tests.weights.published.comparing import randomise_norms
from tests.weights.published.test_transformers import detr, saved

STILL = "schedule.lr=1e-12", "schedule.weight_decay=0", "trainer.max_steps=1"


def renamed_copy(root, folder, names):
    shutil.copytree(root, folder)
    for path in folder.rglob("*.json"):
        labels = json.loads(path.read_text())
        for category, name in zip(labels["categories"], names, strict=False):
            category["name"] = name
        path.write_text(json.dumps(labels))
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "plain"
    write_coco(root, random_splits(train=8))
    return renamed_copy(root, root.with_name("pets"), ["cat", "dog", "sofa"])


@pytest.fixture(scope="module")
def first(data, tmp_path_factory):
    return train(
        tmp_path_factory.mktemp("first"), f"data.root={data}", "model.score_threshold=0", "neck=panet"
    )


def fine_tune(weights, data, folder, *overrides, status=0):
    usual = f"data.root={data}", "logger=none", "trainer.accelerator=cpu", f"hydra.run.dir={folder}"
    return command("train", f"weights={weights}", *usual, *STILL, *overrides, status=status)


def test_a_run_brings_its_architecture_and_size_and_keeps_the_rows_of_matching_classes(first, data, tmp_path):
    other = renamed_copy(data, tmp_path / "other", ["Couch", "yak", "kitten"])
    said = fine_tune(
        first.path, other, tmp_path / "run", "class_map={cat:kitten}", "nms=soft_linear", "seed=1"
    )
    assert "Kept what it knows of Couch, kitten." in said
    assert "Re-initialised for yak: their rows of head.classes.output." in said
    before, after = Checkpoint.load(first.path), Checkpoint.load(tmp_path / "run")
    assert after.architecture == before.architecture | {"nms": {"name": "soft_linear", "iou": 0.3}}
    assert (after.data["size"], after.choices["neck"], after.choices["schedule"]) == (64, "panet", "finetune")
    old, new = (c.weights.pop("head.classes.output.weight").unflatten(0, (9, 3)) for c in (before, after))
    assert torch.allclose(new[:, [0, 2]], old[:, [2, 0]])
    assert not torch.allclose(new[:, 1], old[:, 1], atol=1e-3)
    for name in ("priors.shapes", "head.boxes.output.weight", "backbone.network.conv1.0.weight"):
        assert torch.allclose(after.weights[name], before.weights[name]), name


def test_it_resumes_without_the_weights_that_it_started_from(first, data, tmp_path):
    source = shutil.copytree(first.path, tmp_path / "source")
    fine_tune(source, data, tmp_path / "run")
    shutil.rmtree(source)
    command("train", f"resume={tmp_path / 'run'}", "trainer.max_steps=2")
    assert RunFolder(tmp_path / "run").read_results()["steps"] == 2


def test_published_weights_are_tuned_at_another_size_and_too_few_queries_are_reported(data, tmp_path):
    saved(detr, tmp_path / "model")
    changes = "model=detr", "data.size=64", "data.resize=longest", "model.queries=2", "model.hidden=8"
    said = fine_tune(tmp_path / "model", data, tmp_path / "run", *changes)
    assert "Kept what it knows of cat, dog." in said
    assert "Re-initialised, since the settings differ: encoder.0.feed_forward.layer.0," in said
    queries = open_weights(str(tmp_path / "model")).weights["queries"]
    assert torch.allclose(Checkpoint.load(tmp_path / "run").weights["queries"], queries[:2])
    assert said.index("more objects than the model's 2 queries") < said.index("Epoch")
    settings = Checkpoint.load(tmp_path / "run").data
    assert [settings[key] for key in ("size", "resize", "max_size", "convention")] == [
        64,
        "longest",
        None,
        "detlab",
    ]


def test_a_sweep_gives_each_job_its_weights_own_model(first, data, tmp_path):
    saved(detr, tmp_path / "model")
    words = f"weights={first.path},{tmp_path / 'model'}", f"data.root={data}", "logger=none", *STILL
    commands.finish(commands.start(tmp_path, "train", "-m", *words, f"hydra.sweep.dir={tmp_path / 'sweep'}"))
    runs = [RunFolder(path.parent) for path in (tmp_path / "sweep").glob("*/config.yaml")]
    assert {run.read_results()["choices"]["model"] for run in runs} == {"retinanet", "detr"}


@pytest.mark.parametrize("model", [model for model in MODELS if model != "rpn"])
def test_reordering_the_classes_reorders_every_models_detections(model):
    torch.manual_seed(0)
    architecture = complete_architecture(composed(*tiny(model), "model.score_threshold=0"))
    source, target = (build_detector(architecture, 4).eval() for _ in range(2))
    randomise_norms(source)  # and biases, so that the classes' scores differ
    origins = [2, 0, 3, 1]
    moved = transfer(source, target, architecture, origins)
    target.load_state_dict(moved.weights)
    assert moved.by_class
    assert not moved.fresh
    batch = with_proposals(make_batch([(64, 96)], [[]]), [[(3, 4, 50, 60), (20, 9, 90, 40)]])
    (expected,), (found,) = source.predict(batch), target.predict(batch)
    rows = [
        torch.column_stack([each.boxes, labels, 1000 * each.scores]).double()
        for each, labels in ((expected, expected.labels), (found, torch.tensor(origins)[found.labels]))
    ]
    assert len(found.scores)
    assert (torch.cdist(*rows).amin(1) < 0.01).float().mean() > 0.9  # ties at the cap may fall either way


def test_images_that_the_weights_were_trained_on_are_never_held_out(tmp_path):
    write_coco(tmp_path, {"train": random_splits(train=40)["train"]})
    earlier = load_splits(Source(root=tmp_path))
    later = load_splits(Source(root=tmp_path, split_seed=1), earlier.kept_for_training)
    assert not set(load_splits(Source(root=tmp_path, split_seed=1)).val.image_ids) <= set(
        earlier.val.image_ids
    )
    assert set(later.val.image_ids) == set(earlier.val.image_ids)
    assert len(later.val) + len(later.train) == 40
    again = load_splits(Source(root=tmp_path, split_seed=1), later.kept_for_training)
    assert np.array_equal(again.val.image_ids, later.val.image_ids)


def test_a_run_on_some_classes_is_scored_on_data_that_calls_them_otherwise(data, tmp_path):
    run = train(tmp_path / "run", f"data.root={data}", "data.classes=[dog]", "model.score_threshold=0")
    other = renamed_copy(data, tmp_path / "other", ["cat", "hound", "sofa"])
    words = f"weights={run.path}", f"data.root={other}", "class_map={dog:hound}", "report=false"
    command("eval", *words, f"hydra.run.dir={tmp_path / 'eval'}")
    assert RunFolder(tmp_path / "eval").read_results()["per_class"] == {"hound": run.read_results()["mAP"]}


def test_a_class_map_joins_several_classes_and_prefers_equal_names():
    model = Classes(("car", "truck", "Tv", "tv"), (1, 2, 3, 4))
    data = Classes(("tv", "vehicle"), ("a", "b"))
    class_map = ClassMap(model, {"truck": "vehicle", "car": "vehicle"})
    assert (class_map.labels(data), class_map.origins(data)) == ([1, 1, None, 0], [3, 1])
    with pytest.raises(DetlabError, match="'lorry', which the weights don't know"):
        ClassMap(model, {"lorry": "vehicle"})
    with pytest.raises(DetlabError, match="did you mean 'vehicle'"):
        ClassMap(model, {"car": "vehicel"}).labels(data)


class Harmful:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def test_bad_weights_get_a_sentence_and_never_a_random_start(first, data, tmp_path):
    saved(detr, tmp_path / "model")
    whole = (tmp_path / "model/model.safetensors").read_bytes()
    (shutil.copytree(tmp_path / "model", tmp_path / "cut") / "model.safetensors").write_bytes(whole[:-99])
    config = shutil.copytree(tmp_path / "model", tmp_path / "other") / "config.json"
    config.write_text(config.read_text().replace('"detr"', '"yolos"'))
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "linear.pth")
    torch.save(
        {"head.regression_head.bbox_reg.bias": torch.ones(4)} | {"roi_heads.x": torch.ones(1)},
        tmp_path / "part.pth",
    )
    (tmp_path / "code.pth").write_bytes(pickle.dumps(Harmful(str(tmp_path / "ran")), protocol=2))
    for weights, words, message in [
        (first.path, ["model=fcos"], "has model=retinanet, and so does not fit model=fcos"),
        (first.path, ["backbone=mobilenet"], "does not fit backbone=mobilenet"),
        (first.path, ["backbone.network=resnet18"], "no longer fits"),
        (tmp_path / "cut", [], "damaged or cut short"),
        (tmp_path / "other", [], "its model_type is yolos"),
        (tmp_path / "linear.pth", [], "nor a detector that it can convert"),
        (tmp_path / "part.pth", [], "is no detector that detlab can convert"),
        (tmp_path / "code.pth", [], "more than tensors and plain values"),
        ("retinanet_resnet50", [], "did you mean 'retinanet_resnet50_fpn'"),
    ]:
        said = fine_tune(weights, data, tmp_path / "run", *words, status=1)
        assert message in said.strip().splitlines()[-1]
        assert not RunFolder(tmp_path / "run").best.exists()
    assert not (tmp_path / "ran").exists()


def test_a_hub_that_cannot_be_reached_gets_a_sentence(data, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    said = fine_tune("someone/detr", data, tmp_path, status=1)
    assert "someone/detr/config.json could not be downloaded" in said


def test_a_local_path_is_never_taken_for_a_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outputs").mkdir()
    assert all(map(is_name, CATALOGUE))
    assert not any(map(is_name, ["outputs/mistyped", "runs/best.ckpt", "a/b/c", "./a", "../a"]))


def test_the_list_shows_each_licence():
    assert "weights=ssd300_vgg16 " in (lines := command("list", "weights"))
    assert all(
        entry.licence in line for entry, line in zip(CATALOGUE.values(), lines.splitlines(), strict=False)
    )
