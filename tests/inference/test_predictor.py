"""`detlab.load`, on a run that knows its images by heart."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps, ImageSequence

import detlab
from detlab.evaluation.thresholds import find_thresholds, for_recall
from detlab.weights.checkpoint import Checkpoint
from tests.evaluation.cases import oracle, table
from tests.in_process import command


@pytest.fixture(scope="module")
def predictor(by_heart):
    return detlab.load(by_heart[0].path)


def assert_same(actual, expected, tolerance=1e-2):
    assert actual.names == expected.names
    np.testing.assert_allclose(actual.boxes, expected.boxes, atol=tolerance)


def test_it_finds_what_validation_found_above_the_runs_thresholds(by_heart, predictor):
    run, paths = by_heart
    assert predictor.thresholds == run.read_results()["thresholds"]
    least = dict(zip(predictor.classes.ids, predictor.thresholds.values(), strict=True))
    rows = json.loads(run.predictions.read_text())
    expected = sorted(row["score"] for row in rows if row["score"] >= least[row["category_id"]])
    assert 3 < len(expected) < len(rows)
    assert sorted(score for path in paths for score in predictor(path).scores) == pytest.approx(
        expected, abs=1e-4
    )


def test_every_kind_of_input_gives_the_same_result_alone_or_in_a_list(by_heart, predictor):
    path = max(by_heart[1], key=lambda path: len(predictor(path)))
    array = np.asarray(Image.open(path).convert("RGB"))
    tensor = torch.tensor(array).permute(2, 0, 1)
    opaque = np.dstack([array, np.full_like(array[..., 0], 255)])
    inputs = [str(path), Image.open(path), array, array / 255, array.astype(np.uint16) * 257, opaque, tensor]
    inputs += [tensor / 255, array[..., ::-1].copy()[..., ::-1]]
    expected = predictor(path)
    assert len(expected)
    for result in (*map(predictor, inputs), *predictor(inputs)):
        assert_same(result, expected)
    assert predictor([]) == []


def test_a_stream_may_refill_one_array(by_heart, predictor):
    images = [np.asarray(Image.open(path).convert("RGB").resize((64, 48))) for path in by_heart[1]]
    shared = images[0].copy()

    def camera():
        for image in images:
            shared[:] = image
            yield shared

    for result, image in zip(list(predictor.stream(camera())), images, strict=True):
        assert np.array_equal(result.image, image)


def test_a_stream_takes_the_pages_of_one_file(predictor, tmp_path):
    first, *others = (Image.new("L", (40, 40), 20 * page) for page in range(6))
    first.save(tmp_path / "stack.tif", save_all=True, append_images=others)
    results = predictor.stream(ImageSequence.Iterator(Image.open(tmp_path / "stack.tif")))
    assert [result.image.max() for result in results] == list(range(0, 120, 20))


def test_a_phones_photo_is_searched_upright(by_heart, predictor, tmp_path):
    upright, exif = Image.open(by_heart[1][0]).convert("RGB"), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "phone.png", exif=exif)
    assert ImageOps.exif_transpose(Image.open(tmp_path / "phone.png")).size == upright.size
    assert_same(predictor(tmp_path / "phone.png"), predictor(upright))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.zeros((3, 40, 50), np.uint8), r"give an array as \[H, W, 3\]"),
        (torch.zeros(40, 50, 3), r"a tensor as \[3, H, W\]"),
        (np.zeros((0, 50, 3), np.uint8), "is no image"),
        (torch.linspace(-2, 2, 3 * 8 * 8).view(3, 8, 8), "not normalised"),
        (np.full((8, 8, 3), np.nan), "from 0 to 1"),
        (None, "A NoneType is no image"),
        ("nowhere.jpg", "nowhere.jpg is missing"),
    ],
)
def test_what_is_no_image_is_refused_in_a_sentence(predictor, image, message):
    with pytest.raises(detlab.DetlabError, match=message):
        predictor(image)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threshold": 0.3, "recall": 0.9}, "give one of them"),
        ({"threshold": 30}, "threshold=30 is not valid"),
        ({"threshold": {"unicorn": 0.3}}, "not a class of the model"),
        ({"device": "cuda:99"}, "cannot run on device=cuda:99"),
        ({"tile": 4}, "tile=4 is not valid"),
    ],
)
def test_bad_settings_are_refused_in_a_sentence(by_heart, settings, message):
    with pytest.raises(detlab.DetlabError, match=message):
        detlab.load(by_heart[0].path, **settings)


def test_thresholds_can_be_given_for_all_classes_or_for_one(by_heart, predictor):
    run, paths = by_heart
    name = predictor.class_names[0]
    assert detlab.load(run.path, threshold={name: 1}).thresholds == predictor.thresholds | {name: 1}
    few, many = (detlab.load(run.path, threshold=value)(paths[0]) for value in (1, 0))
    assert len(few) == 0 < len(predictor(paths[0])) < len(many)
    assert few.draw().size == many.draw().size


def test_weights_that_were_never_validated_take_a_half(by_heart, tmp_path):
    replace(Checkpoint.load(by_heart[0].path), scores={}).save(tmp_path / "raw.ckpt")
    assert set(detlab.load(tmp_path / "raw.ckpt").thresholds.values()) == {0.5}
    with pytest.raises(detlab.DetlabError, match="no validation scores"):
        detlab.load(tmp_path / "raw.ckpt", recall=0.9)


def test_the_threshold_for_a_recall_lies_between_the_hit_that_reaches_it_and_the_next():
    truth = table([(image, 0, 0, 0, 10, 10) for image in range(10)], names=["cell"])
    found = replace(oracle(truth), scores=np.arange(10, 0, -1) / 10).take(np.arange(8))
    stored = find_thresholds(truth, found, max_dets=100)
    assert for_recall(stored, 0.3) == ({"cell": pytest.approx(0.75)}, [])
    assert for_recall(stored, 0.31) == ({"cell": pytest.approx(0.65)}, [])
    assert for_recall(stored, 0.9) == ({"cell": pytest.approx(0.15)}, ["cell"])


def test_a_mask_models_results_have_masks_inside_their_boxes(tmp_path):
    words = (
        "model=mask_rcnn",
        "backbone=resnet18",
        "backbone.network=test_resnet",
        "backbone.pretrained=false",
    )
    size = "data.size=64", "data.train_images=4", "data.val_images=2", "trainer.max_steps=1", "max_dets=5"
    command(
        "train",
        *words,
        *size,
        "model.width=16",
        "model.score_threshold=0",
        "logger=none",
        f"hydra.run.dir={tmp_path}",
    )
    image = np.random.default_rng(0).integers(0, 255, (90, 120, 3), np.uint8)
    result = detlab.load(tmp_path, threshold=0, flip=True)(image)
    assert result.masks.shape == (5, 90, 120)
    for mask, (left, top, right, bottom) in zip(result.masks, result.boxes, strict=True):
        assert mask[int(top) : int(bottom) + 1, int(left) : int(right) + 1].sum() == mask.sum()
    assert result.draw().mode == "RGB"


def test_importing_is_light_and_predicting_needs_neither_lightning_nor_wandb(by_heart):
    run, paths = by_heart
    script = (
        "import sys, detlab; assert 'numpy' not in sys.modules; detlab.load(sys.argv[1])(sys.argv[2]).draw();"
        "import detlab.cli.predict, detlab.inference.predict;"
        "assert not {'pytorch_lightning', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, run.path, paths[0]], check=True)
