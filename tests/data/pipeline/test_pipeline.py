import numpy as np
import pytest
import torch

from detlab.data.pipeline.colour import blend, recolour
from detlab.data.pipeline.resize import Resize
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
    image = torch.tensor([[[200, 100, 0]]], dtype=torch.uint8)
    assert recolour(image, *factors).flatten().tolist() == pytest.approx(expected, abs=1)


def test_a_blend_neither_overflows_nor_darkens():
    first, second = torch.tensor([[255, 200, 0], [255, 0, 100]], dtype=torch.uint8)
    assert blend(first, second, 0.75).tolist() == [255, 150, 25]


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
