from itertools import islice

import pytest
import torch
from pytorch_lightning import LightningDataModule

from detlab.data.pipeline.augment import Augment
from detlab.datamodules import formats
from detlab.datamodules.base import DetectionDataModule
from detlab.errors import DetlabError
from detlab.evaluation.scores import score
from detlab.inference.measure import measure_cost
from detlab.models.detector import Detector
from detlab.structures import Detections
from detlab.training.config import Hardware
from detlab.training.hardware import build_trainer
from detlab.training.module import ValidationModule
from tests.data.writers import WRITERS, random_splits
from tests.options import option

DATAMODULES = {cls.format: cls for cls in DetectionDataModule.__subclasses__()}
EVERYTHING = Augment(flip=0.5, zoom=(0.7, 1.4), brightness=0.2, mosaic=0.5, mixup=0.5, iou_crop=True)


class Oracle(Detector):
    """Returns the truth as it looks after the input transforms."""

    def loss(self, batch):
        raise NotImplementedError

    def predict(self, batch):
        t = batch.targets
        rows = zip(t.boxes, t.labels, t.valid, strict=True)
        return [
            Detections(boxes[valid], torch.ones(int(valid.sum())), labels[valid])
            for boxes, labels, valid in rows
        ]


def oracle_scores(data):
    data.setup("fit")
    module = ValidationModule(Oracle(), data)
    build_trainer(Hardware(accelerator="cpu")).validate(module, data, verbose=False)
    return score(data.val, module.predictions).metrics


def first_batches(data, count=3):
    data.setup("fit")
    return list(islice(data.train_dataloader(), count))


def shapes(augment=EVERYTHING, seed=0, **settings):
    return formats.ShapesDataModule(
        augment, seed, **{"train_images": 4, "val_images": 2, "batch_size": 4} | settings
    )


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "resize",
    [{"size": 50}, {"size": 333, "resize": "shortest", "max_size": 400}, {"size": 77, "resize": "stretch"}],
)
def test_the_oracle_scores_one(tmp_path, name, resize):
    WRITERS[name](tmp_path, random_splits())
    data = DATAMODULES[name](root=tmp_path, **resize)
    assert isinstance(data, LightningDataModule)
    metrics = oracle_scores(data)
    assert {value for key, value in metrics.items() if key.endswith(("mAP", "AP50", "AP75"))} == {1.0}


def test_the_oracle_scores_one_on_shapes():
    assert oracle_scores(shapes(val_images=40, size=96))["mAP"] == 1.0


@pytest.mark.parametrize("name", ["bccd", "aquarium"])
def test_the_oracle_scores_one_on_real_data(real_data, name):
    assert oracle_scores(DetectionDataModule(root=real_data / name, size=640))["mAP"] == 1.0


@pytest.mark.parametrize("name", WRITERS)
def test_each_augmentation_changes_the_batch_in_each_format(tmp_path, name):
    WRITERS[name](tmp_path, random_splits())
    ranges = {"zoom": (0.5, 2), "multiscale": (0.5, 1)}
    options = [
        {},
        *({key: 1} for key in ("flip", "mosaic", "mixup", "iou_crop")),
        *({key: 0.4} for key in ("brightness", "contrast", "saturation", "hue", "edge_jitter", "shift")),
        {"zoom_out": 4},
        {"square": True},
        ranges,
        *(ranges | other for other in ({"zoom_spacing": "linear"}, {"size_multiple": 25}, {"size_every": 2})),
    ]
    assert {key for own in options for key in own} == set(Augment.model_fields)
    seen = set()
    for own in options:
        batches = first_batches(DATAMODULES[name](Augment(**own), root=tmp_path, size=64, batch_size=4), 2)
        seen.add(b"".join(batch.images.numpy().tobytes() for batch in batches))
    assert len(seen) == len(options)


@pytest.mark.parametrize("size", [320, 512])
def test_images_reach_the_network_at_the_size_asked_for(size):
    assert first_batches(shapes(size=size), 1)[0].images.shape == (4, 3, size, size)


def test_a_range_of_sizes_varies_by_step_and_validates_at_the_largest():
    data = shapes(size=(64, 128))
    sizes = [batch.sizes.unique().tolist() for batch in first_batches(data, 8)]
    assert all(len(size) == 1 and 64 <= size[0] <= 128 for size in sizes)
    assert len(set(map(tuple, sizes))) > 3
    assert next(iter(data.val_dataloader())).sizes.unique().tolist() == [128]


def test_yolov2s_sizes_are_multiples_of_32_that_last_ten_steps_and_validation_keeps_its_own():
    data = shapes(Augment(**option("augment", "yolo_multiscale")), size=416, resize="stretch", batch_size=1)
    drawn = [data.sizes.at(step, 0) for step in range(1000)]
    assert set(drawn) == set(range(320, 609, 32))
    assert all(len(set(drawn[start : start + 10])) == 1 for start in range(0, 1000, 10))
    assert [batch.images.shape[2:] for batch in first_batches(data, 12)] == [(s, s) for s in drawn[:12]]
    assert next(iter(data.val_dataloader())).images.shape[2:] == (416, 416)


def test_a_range_as_the_size_takes_the_place_of_the_augmentations():
    data = shapes(Augment(multiscale=(0.5, 2), size_multiple=32), size=(64, 128))
    assert {data.sizes.at(step, 0) for step in range(50)} == {64, 96, 128}


def test_a_grid_of_sizes_needs_a_range():
    with pytest.raises(DetlabError, match="do nothing at a single size"):
        shapes(Augment(size_every=10), size=64)


@pytest.mark.parametrize(("resize", "side"), [("stretch", 300), ("longest", 320)])
def test_only_stretched_images_go_unpadded_in_training_validation_and_the_stopwatch(resize, side):
    class Watcher(Oracle):
        score_threshold = 0.0

        def predict(self, batch):
            seen.add(batch.images.shape[2:])
            return super().predict(batch)

    data = shapes(size=300, resize=resize)
    seen = {first_batches(data, 1)[0].images.shape[2:], next(iter(data.val_dataloader())).images.shape[2:]}
    measure_cost(Watcher(), data.val, data.settings.resize_rule, torch.device("cpu"), None)
    assert seen == {(side, side)}


def test_masks_come_only_when_asked_for(tmp_path):
    data = shapes(size=64)
    assert first_batches(data, 1)[0].targets.masks is None
    data.ask_for_masks()
    targets = first_batches(data, 1)[0].to("cpu").targets
    assert torch.equal(targets.masks.present, targets.valid | targets.ignore)

    WRITERS["voc"](tmp_path, random_splits())
    data = formats.VocDataModule(root=tmp_path)
    data.setup("fit")
    with pytest.raises(DetlabError, match="has no masks"):
        data.ask_for_masks()


def test_draws_differ_by_epoch_and_seed():
    first, second = first_batches(shapes(size=64), 2)
    assert sorted(first.rows) == sorted(second.rows)
    assert not torch.equal(first.images[first.rows.index(0)], second.images[second.rows.index(0)])
    assert not torch.equal(first.images, first_batches(shapes(seed=1, size=64), 1)[0].images)


@pytest.mark.parametrize("name", ["shapes", "coco"])
def test_spawned_workers_make_the_same_batches(tmp_path, name):
    WRITERS["coco"](tmp_path, random_splits())
    source = {"root": tmp_path} if name == "coco" else {"train_images": 4, "val_images": 2}
    alone, helped = (DATAMODULES[name](EVERYTHING, size=64, workers=workers, **source) for workers in (0, 1))
    helped.setup("fit")
    loader = helped.train_dataloader()
    loader.multiprocessing_context = "spawn"
    for expected, actual in zip(first_batches(alone), islice(loader, 3), strict=True):
        assert torch.equal(actual.images, expected.images)
        assert torch.equal(actual.targets.boxes, expected.targets.boxes)


def test_an_unreadable_image_in_a_worker_is_still_one_sentence(tmp_path):
    WRITERS["coco"](tmp_path, random_splits())
    data = formats.CocoDataModule(root=tmp_path, workers=1)
    data.setup("fit")
    damaged = next(tmp_path.rglob("val_0001.*"))
    damaged.write_bytes(damaged.read_bytes()[:200])
    with pytest.raises(DetlabError, match=damaged.name) as raised:
        oracle_scores(data)
    assert "\n" not in str(raised.value)
