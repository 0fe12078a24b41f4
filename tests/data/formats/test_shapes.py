import pickle

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.errors import DetlabError


@pytest.fixture(scope="module")
def shapes():
    return load_splits(Source(format="shapes"))


def test_counts_and_sizes(shapes):
    assert (len(shapes.train), len(shapes.val)) == (800, 200)
    assert set(np.diff(shapes.train.offsets)) == set(range(1, 9))
    sides = shapes.train.boxes[:, 2:] - shapes.train.boxes[:, :2]
    assert (sides.min(), sides.max()) == (12, 80)
    assert np.bincount(shapes.train.labels) / len(sides) == pytest.approx([1 / 3] * 3, abs=0.03)


def test_images_repeat_and_the_splits_differ(shapes):
    again = pickle.loads(pickle.dumps(load_val(Source(format="shapes", train_images=5))))
    assert again.fingerprint() == shapes.val.fingerprint()
    assert np.array_equal(again.images.read(3), shapes.val.images.read(3))
    assert not np.array_equal(shapes.train.boxes[:3], shapes.val.boxes[:3])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_each_mask_is_one_colour_fills_its_box_and_says_nothing_by_that_colour(shapes):
    table, colours = shapes.val, []
    for row, image in enumerate(table.image_of_each_object()):
        rle = {"size": [128, 128], "counts": table.masks.rle(row, 128, 128)}
        x, y, width, height = coco_mask.toBbox(rle)
        assert [x, y, x + width, y + height] == pytest.approx(table.boxes[row], abs=1)
        pixels = table.images.read(image)[coco_mask.decode(rle).astype(bool)]
        assert (pixels == pixels[0]).all()
        colours.append(pixels[0])
    means = [np.array(colours)[table.labels == label].mean(axis=0) for label in range(3)]
    assert np.ptp(means, axis=0).max() < 20


def test_a_root_is_an_error(tmp_path):
    with pytest.raises(DetlabError, match=r"takes no data\.root"):
        load_splits(Source(format="shapes", root=tmp_path))
