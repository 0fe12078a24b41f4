import numpy as np
import pytest
from pycocotools.coco import COCO

from detlab.data.dataset import open_dataset
from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.errors import DetlabError
from tests.data.readback import objects_in

COPIES = {
    "voc": "voc",
    "coco_v1": "coco",
    "coco_v2": "coco",
    "darknet": "yolo",
    "imagenet": "imagenet_det",
    "open_images": "open_images",
}
LAYOUTS = {
    "coco_cvat": ("coco", {"train": (1, 1), "val": (1, 2)}),
    "open_images/v6": ("open_images", {"train": (2, 1), "test": (1, 1)}),
    "roboflow/coco": ("coco", {"train": (2, 2), "val": (1, 2)}),
    "roboflow/voc": ("voc", {"train": (2, 2), "val": (1, 2)}),
    "roboflow/yolo": ("yolo", {"train": (2, 2), "val": (1, 2)}),
    "yolo/annotations": ("yolo", {"all": (1, 2)}),
    "yolo/labels": ("yolo", {"train": (1, 2), "val": (1, 2)}),
    "yolo/strict": ("yolo", {"train": (1, 2)}),
}


def test_six_copies_of_the_same_labels_agree_within_a_pixel(real_data):
    root, boxes, names = real_data / "voc100", [], []
    for folder, name in COPIES.items():
        table = load_val(Source(format=name, root=root / folder, images=root / "voc/JPEGImages", val="all"))
        assert (len(table), len(table.boxes), table.problems) == (100, 273, ())
        assert table.difficult.sum() == (38 if folder == "voc" else 0)
        objects = sorted((stem, *each) for stem, found in objects_in(table).items() for each in found)
        names.append([each[:2] for each in objects])
        boxes.append([each[2] for each in objects])
    assert all(each == names[0] for each in names)
    assert np.ptp(np.round(boxes, 2), axis=0).max() <= 1


@pytest.mark.parametrize("folder", LAYOUTS)
def test_the_layouts_of_labelling_tools(real_data, folder):
    dataset = open_dataset(Source(root=real_data / "layouts" / folder))
    counts = {name: (len(table), len(table.boxes)) for name, table in dataset.every_split()}
    assert (dataset.format, counts) == LAYOUTS[folder]


def test_a_layout_without_boxes_says_so(real_data):
    with pytest.raises(DetlabError, match="holds no Open Images boxes"):
        open_dataset(Source(root=real_data / "layouts/open_images/v5"))


@pytest.mark.parametrize(("folder", "counts"), [("bccd", (205, 87, 3)), ("aquarium", (448, 127, 7))])
def test_published_splits(real_data, folder, counts):
    loaded = load_splits(Source(root=real_data / folder))
    assert (len(loaded.train), len(loaded.val), len(loaded.train.classes)) == counts


def test_coco_masks_are_those_of_pycocotools(real_data):
    table = load_val(Source(root=real_data / "coco"))
    reference = COCO(real_data / "coco/annotations/instances_val2017.json")
    objects = [each for image_id in table.image_ids for each in reference.imgToAnns[image_id]]
    assert table.areas.tolist() == [each["area"] for each in objects]
    assert table.crowd.sum() == 7
    for row, (image, each) in enumerate(zip(table.image_of_each_object(), objects, strict=True)):
        assert table.masks.rle(row, *table.sizes[image].tolist()) == reference.annToRLE(each)["counts"]


def test_the_open_images_hierarchy(real_data):
    table = load_val(Source(root=real_data / "open_images"))
    names = table.classes.names
    assert (len(table), len(names)) == (16, 601)
    assert {names[label] for label in table.ancestors[names.index("Dog")]} == {
        "Animal",
        "Mammal",
        "Carnivore",
    }
