"""The sliding-window detectors through the train command, on generated objects."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from detlab.runs import RunFolder
from detlab.weights.checkpoint import Checkpoint
from tests.in_process import command
from tests.models.zoo import CLASSICAL

GLYPHS = {
    "ring": lambda draw, x, y, r: draw.ellipse([x - r, y - r, x + r, y + r], outline=255, width=2),
    "cross": lambda draw, x, y, r: [draw.line([x - r, y - s, x + r, y + s], 255, 2) for s in (r, -r)],
    "plus": lambda draw, x, y, r: [
        draw.line([x - a, y - b, x + a, y + b], 255, 2) for a, b in ((r, 0), (0, r))
    ],
    "square": lambda draw, x, y, r: draw.rectangle([x - r, y - r, x + r, y + r], outline=255, width=2),
}


def canvas(rng, height, width):
    """Grey, as all these images are."""
    image = Image.fromarray(rng.integers(40, 70, (height, width), dtype=np.uint8))
    return image, ImageDraw.Draw(image)


def rigid(rng, names=("ring", "cross")):
    image, draw = canvas(rng, 72, 112)
    objects = []
    for left, name in zip(rng.permutation([0, 56]), names, strict=False):
        x, y, r = left + rng.integers(24, 32), rng.integers(24, 48), rng.integers(15, 21)
        GLYPHS[name](draw, x, y, r)
        objects.append((name, x - r, y - r, 2 * r, 2 * r))
    return image, objects


def jointed(rng):
    """Four different parts, each up to 11 px from its place. Beside it stands a decoy, with one part wrong."""
    image, draw = canvas(rng, 96, 176)
    places, names, objects = [(-16, -16), (16, -16), (-16, 16), (16, 16)], list(GLYPHS), []
    for left, order in zip(
        rng.permutation([0, 88]), (names, rng.choice(names[:2], 1).tolist() * 2 + names[2:]), strict=True
    ):
        x, y = left + rng.integers(38, 50), rng.integers(40, 56)
        for (dx, dy), name in zip(places + rng.integers(-11, 12, (4, 2)), order, strict=True):
            GLYPHS[name](draw, x + dx, y + dy, 7)
        objects += [("figure", x - 28, y - 28, 56, 56)] * (order is names)
    return image, objects


def written(root, train, val):
    names = sorted({name for _, objects in train for name, *_ in objects})
    for split, pictures in (("train", train), ("valid", val)):
        (root / split).mkdir(parents=True)
        labels = {
            "images": [],
            "annotations": [],
            "categories": [{"id": i, "name": n} for i, n in enumerate(names)],
        }
        for index, (image, objects) in enumerate(pictures):
            image.save(root / split / f"{index}.png")
            labels["images"].append(
                {"id": index, "file_name": f"{index}.png", "width": image.width, "height": image.height}
            )
            for name, *box in objects:
                entry = {"image_id": index, "category_id": names.index(name), "bbox": [*map(int, box)]}
                labels["annotations"].append({"id": len(labels["annotations"]), **entry})
        (root / split / "_annotations.coco.json").write_text(json.dumps(labels))
    return root


@pytest.fixture(scope="module")
def glyphs(tmp_path_factory):
    rng = np.random.default_rng(0)
    train = [*(rigid(rng) for _ in range(16)), rigid(rng, ["square"])]
    return written(tmp_path_factory.mktemp("glyphs"), train, [rigid(rng) for _ in range(6)])


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    for name in ("POSITIVES", "NEGATIVES"):
        monkeypatch.setattr(f"detlab.training.classical.rounds.{name}", 400)


def train(model, root, folder, *overrides, status=0):
    window = ["model.window=32"] * (model in ("hog_svm", "dpm"))
    usual = f"data.root={root}", "data.size=112", "logger=none", f"hydra.run.dir={folder}"
    return command("train", f"model={model}", *usual, *window, *overrides, status=status)


@pytest.mark.parametrize("model", CLASSICAL)
@pytest.mark.slow
def test_it_learns_two_classes_names_a_rare_one_and_resumes_and_reloads_exactly(model, glyphs, tmp_path):
    rounds, whole, parted = (
        (1 if model == "template" else 5),
        RunFolder(tmp_path / "a"),
        RunFolder(tmp_path / "b"),
    )
    said = train(model, glyphs, whole.path, f"trainer.max_epochs={rounds}")
    assert "fewer than 5 examples, and will not be found: square (1)" in said
    assert whole.read_results()["AP50"] > 0.8
    assert np.asarray(Image.open(whole.learned)).std() > 10
    assert [row["epoch"] for row in whole.read_history() if "train/loss" in row][:3] == [1, 2, 3][:rounds]

    command("eval", f"weights={whole.path}", "report=false", f"hydra.run.dir={tmp_path / 'eval'}")
    assert RunFolder(tmp_path / "eval").predictions.read_bytes() == whole.predictions.read_bytes()
    train(model, glyphs, parted.path, f"trainer.max_epochs={min(2, rounds)}")
    command("train", f"resume={parted.path}", f"trainer.max_epochs={rounds}")
    expected, resumed = (Checkpoint.load(run.last).weights for run in (whole, parted))
    assert all(torch.equal(resumed[name], value) for name, value in expected.items())
    assert f"{whole.read_results()['mAP']:.3f}" in command("compare", whole.path)


@pytest.mark.slow
def test_dpm_beats_hog_where_parts_move(tmp_path):
    rng = np.random.default_rng(0)
    root = written(tmp_path / "data", *([jointed(rng) for _ in range(count)] for count in (40, 30)))
    scores = {}
    for model in ("hog_svm", "dpm"):
        words = "data.size=176", "model.window=56", "augment=none", "trainer.check_val_every_n_epoch=99"
        train(model, root, tmp_path / model, *words)
        scores[model] = RunFolder(tmp_path / model).read_results()["AP50"]
    assert scores["dpm"] > scores["hog_svm"] + 0.05, scores


@pytest.mark.parametrize("model", CLASSICAL)
@pytest.mark.slow
def test_cropped_positives_and_empty_images_teach_it_to_search_scenes(model, tmp_path):
    rng, train_images = np.random.default_rng(0), []
    for _ in range(14):
        image, [(name, x, y, side, _)] = rigid(rng, ["ring"])
        train_images += [
            (image.crop([int(at) for at in (x, y, x + side, y + side)]), [(name, 0, 0, side, side)])
        ]
        train_images += [(rigid(rng, ["cross", "square"])[0], [])]
    scenes = [(image, objects[:1]) for image, objects in (rigid(rng) for _ in range(6))]
    train(model, written(tmp_path / "data", train_images, scenes), tmp_path / "run", "trainer.max_epochs=4")
    assert RunFolder(tmp_path / "run").read_results()["AP50"] > 0.6


@pytest.mark.parametrize("model", CLASSICAL)
def test_images_smaller_than_the_window_train_and_are_searched(model, glyphs, tmp_path):
    train(model, glyphs, tmp_path, "data.size=16", "model.window=32", "trainer.max_epochs=1")
    assert RunFolder(tmp_path).read_results()["status"] == "finished"


def test_a_spent_budget_ends_the_rounds(glyphs, tmp_path):
    train("hog_svm", glyphs, tmp_path, "time=0.01s")
    assert RunFolder(tmp_path).read_results()["steps"] == 1


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("neck=fpn", "no use for neck=fpn"),
        ("loss=focal", "no use for loss=focal"),
        ("backbone=resnet18", "no use for backbone=timm"),
        ("schedule=1x", "no use for a schedule"),
        ("augment=mosaic", "no use for any augmentation but flips"),
        ("trainer.devices=2", "no use for several devices"),
        ("data.classes=[square]", "No class has the 5 examples that a window needs: square (1)"),
    ],
)
def test_what_has_no_meaning_is_refused_in_a_sentence(word, message, glyphs, tmp_path):
    val = ["data.val=train", "data.train=train"] * word.startswith("data")
    assert message in train("hog_svm", glyphs, tmp_path, word, *val, status=1).strip().splitlines()[-1]


@pytest.mark.slow
def test_with_the_whole_image_as_its_window_the_cnn_classifies_and_localises(tmp_path):
    rng = np.random.default_rng(0)
    pictures = [rigid(rng, [name]) for name in ["ring", "cross"] * 4]
    network = "backbone.network=test_resnet", "backbone.pretrained=false", "model.width=32", "augment=none"
    words = (
        "model.whole_image=true",
        "trainer.max_steps=120",
        "trainer.check_val_every_n_epoch=99",
        "trainer.accelerator=cpu",
    )
    train("sliding_cnn", written(tmp_path / "data", pictures, pictures), tmp_path / "run", *network, *words)
    run = RunFolder(tmp_path / "run")
    assert run.read_results()["AP50"] > 0.9
    assert len(json.loads(run.predictions.read_text())) == len(pictures)
