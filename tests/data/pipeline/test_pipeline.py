import numpy as np
import pytest
import torch

from detlab.data.pipeline.augment import Augment, place, recolour
from detlab.data.pipeline.resize import Resize
from detlab.data.pipeline.samples import Sample, collate
from detlab.data.pipeline.sampling import TrainingOrder, repeat_factors, validation_batches
from detlab.data.source import Source
from detlab.data.splits import load_splits
from tests.data import writers


def table_of(root, samples):
    writers.write_coco(root, {"train": samples, "val": [writers.Sample("v", 40, 40, samples[0].objects)]})
    return load_splits(Source(format="coco", root=root)).train


@pytest.mark.parametrize(
    ("resize", "expected"),
    [
        (Resize(320), [[240, 320], [320, 80]]),
        (Resize(800, "shortest", 1333), [[800, 1067], [1333, 333]]),
        (Resize(100, "stretch"), [[100, 100], [100, 100]]),
    ],
)
def test_resize_rules(resize, expected):
    assert resize(np.array([[480, 640], [2000, 500]])).tolist() == expected


@pytest.mark.parametrize("seed", range(12))
def test_a_box_follows_its_pixels(tmp_path, seed):
    table = table_of(tmp_path, [writers.Sample("a", 90, 120, (("person", (20, 30, 70, 60)),))])
    sample = Augment(flip=0.5, zoom=(0.5, 2)).sample(table, 0, 135, 180, np.random.default_rng(seed))
    rows, columns = np.nonzero((sample.image[..., 0].int() - sample.image[..., 1]).numpy() > 95)
    assert sample.image.shape == (135, 180, 3)
    assert sample.boxes[0] == pytest.approx(
        [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=2.5
    )


def test_a_crop_ignores_objects_that_it_mostly_removes_and_drops_those_outside():
    boxes = np.array([[12.0, 0, 18, 8], [2, 0, 12, 8], [0, 0, 8, 8]])
    sample = Sample(torch.zeros(10, 20, 3, dtype=torch.uint8), boxes, np.arange(3), np.zeros(3, bool))
    targets = collate([place(sample, 10, 10, 0, -10)]).targets
    assert targets.boxes[0].tolist() == [[2, 0, 8, 8], [0, 0, 2, 8], [0, 0, 1, 1]]
    assert (targets.valid.tolist(), targets.ignore.tolist()) == (
        [[True, False, False]],
        [[False, True, False]],
    )


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ((1, 1, 1, 0), [200, 100, 0]),
        ((0.5, 1, 1, 0), [100, 50, 0]),
        ((1, 1, 0, 0), [119] * 3),
        ((1, 1, 1, 1 / 3), [0, 200, 100]),
    ],
)
def test_colour_changes(factors, expected):
    sample = Sample(torch.tensor([[[200, 100, 0]]], dtype=torch.uint8))
    assert recolour(sample, *factors).image.flatten().tolist() == pytest.approx(expected, abs=1)


def test_each_epoch_shows_every_image_in_batches_of_one_orientation(tmp_path):
    box = (("car", (1, 1, 9, 9)),)
    table = table_of(
        tmp_path, [writers.Sample(f"{i}", *((40, 20) if i % 3 else (20, 40)), box) for i in range(12)]
    )
    order = TrainingOrder(table, batch_size=4, seed=0)
    epochs = [np.stack([order.rows(3 * epoch + step) for step in range(3)]) for epoch in range(2)]
    assert [sorted(epoch.flatten()) for epoch in epochs] == [list(range(12))] * 2
    assert (epochs[0] != epochs[1]).any()
    assert all(len({tuple(size) for size in table.sizes[batch]}) == 1 for batch in epochs[0])
    assert (TrainingOrder(table, batch_size=4, seed=0).rows(4) == epochs[1][1]).all()


def test_images_of_rare_classes_are_repeated(tmp_path):
    samples = [
        writers.Sample(f"{i:02}", 20, 20, (("car" if i else "bicycle", (1, 1, 9, 9)),)) for i in range(20)
    ]
    table = table_of(tmp_path, samples)
    assert repeat_factors(table, 0.3125).tolist() == pytest.approx([2.5] + [1] * 19)
    order = TrainingOrder(table, batch_size=1, seed=0, repeat_threshold=0.3125)
    seen = np.bincount([order.rows(step)[0] for step in range(100 * order.steps_per_epoch)]) / 100
    assert seen == pytest.approx([2.5] + [1] * 19, abs=0.2)


def test_validation_batches_never_mix_padded_shapes():
    sizes = np.array([[64, 128], [128, 64], [60, 100], [2000, 2000], [2000, 2000]])
    assert sorted(validation_batches(sizes)) == [[0, 2], [1], [3], [4]]
