import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from tests.data.readback import objects_in, objects_written
from tests.data.writers import random_splits, write, write_cityscapes


def read_map(root, instances):
    (root / "gtFine/val").mkdir(parents=True)
    Image.fromarray(instances.astype(np.uint16)).save(root / "gtFine/val/a_gtFine_instanceIds.png")
    return load_val(Source(root=root))


@pytest.mark.parametrize("seed", range(3))
def test_masks_are_exactly_the_instances(tmp_path, seed):
    instances = np.random.default_rng(seed).choice([7, 26, 24000, 26000, 26001, 29000], (9, 13))
    table = read_map(tmp_path, instances)
    assert [table.classes.names[label] for label in table.labels] == ["car", "person", "car", "car"]
    assert table.crowd.tolist() == [True, False, False, False]
    for row, value in enumerate([26, 24000, 26000, 26001]):
        mask = np.asfortranarray(instances == value, np.uint8)
        assert table.masks.rle(row, 9, 13) == coco_mask.encode(mask)["counts"]
        assert table.areas[row] == mask.sum()


def test_polygons_alone_give_the_same_boxes(tmp_path):
    write_cityscapes(tmp_path, splits := random_splits())
    for path in list(tmp_path.rglob("*instanceIds.png")):
        path.unlink()
    assert objects_in(load_splits(Source(root=tmp_path)).train) == objects_written(splits["train"])


def test_a_later_polygon_hides_an_earlier_one(tmp_path):
    spans = {"car": (0, 9), "pole": (6, 12), "persongroup": (15, 19)}
    objects = [{"label": name, "polygon": [[a, 0], [b, 0], [b, 9], [a, 9]]} for name, (a, b) in spans.items()]
    write(
        tmp_path / "val/a_gtFine_polygons.json",
        json.dumps({"imgHeight": 10, "imgWidth": 20, "objects": objects}),
    )
    table = load_val(Source(root=tmp_path))
    assert (table.boxes.tolist(), table.crowd.tolist()) == ([[15, 0, 20, 10], [0, 0, 6, 10]], [True, False])


def test_cvat_numbers_its_own_classes(tmp_path):
    write(tmp_path / "label_colors.txt", "0 0 0 background\n250 50 83 sea bird\n")
    assert objects_in(read_map(tmp_path, np.array([[0, 1001, 1001]]))) == {"a": [("sea bird", (1, 0, 3, 1))]}
