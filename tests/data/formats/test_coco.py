import json
import math

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.errors import DetlabError
from tests.data.readback import kinds, objects_in, objects_written
from tests.data.writers import CLASSES, coco_content, random_splits, write, write_coco, write_image

IDS = dict(zip(CLASSES, (1, 2, 3), strict=True))
SAMPLES = random_splits()["val"]


@pytest.fixture
def read(tmp_path):
    def read(content):
        return load_val(
            Source(format="coco", annotations=write(tmp_path / "truth.json", json.dumps(content)))
        )

    return read


def one_image(*objects):
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "height": 300, "width": 400}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"id": 0, "image_id": 1, "category_id": 1, **each} for each in objects],
    }


@pytest.mark.parametrize("ids", [(0, 1, 2), (1, 2, 3), (0, 7, 90), ("a", "007", 7)])
def test_any_category_ids_give_the_same_labels(read, ids):
    table = read(coco_content(SAMPLES, dict(zip(CLASSES, ids, strict=True))))
    assert table.classes.ids == ids
    assert table.labels.tolist() == [CLASSES.index(name) for sample in SAMPLES for name, _ in sample.objects]


def test_image_ids_are_opaque(read):
    ids = [0, "0001", "1", 1, "a7f", 2**63, 2**70]
    content = one_image(
        *({"image_id": each, "bbox": [n, 0, 5, 5]} for n, each in reversed(list(enumerate(ids))))
    )
    content["images"] = [
        {"id": each, "file_name": f"{n}.jpg", "height": 9, "width": 20} for n, each in enumerate(ids)
    ]
    table = read(content)
    assert list(table.image_ids) == ids
    assert table.boxes[:, 0].tolist() == table.image_of_each_object().tolist() == list(range(7))


def test_annotation_ids_may_repeat_and_image_ids_may_not(read):
    content = one_image({"bbox": [0, 0, 5, 5]}, {"bbox": [9, 9, 5, 5]})
    assert len(read(content).boxes) == 2
    content["images"] *= 2
    with pytest.raises(DetlabError, match="2 images with the id 1"):
        read(content)


def test_numbers_may_be_strings(read):
    content = one_image({"image_id": "1", "category_id": 1.0, "bbox": ["1.5", "2", "3", "4"], "iscrowd": "1"})
    content["images"][0] |= {"height": "300", "width": 400.0}
    table = read(content)
    assert (table.boxes.tolist(), table.crowd.tolist()) == ([[1.5, 2, 4.5, 6]], [True])
    assert table.sizes.tolist() == [[300, 400]]


def test_broken_boxes_stay_as_labelled_unless_they_are_not_numbers(read):
    boxes = [[10, 10, 0, 5], [10, 10, -4, 5], [math.nan, 1, 1, 1], [500, 500, 5, 5], [1, 1, 5, 5]]
    table = read(
        one_image(*({"bbox": box, "segmentation": [[n, 0, 9, 0, 9, 9, n, 9]]} for n, box in enumerate(boxes)))
    )
    assert table.boxes.tolist() == [[10, 10, 10, 15], [10, 10, 6, 15], [500, 500, 505, 505], [1, 1, 6, 6]]
    assert "broken_box" in kinds(table.problems)
    masks = [{"size": [300, 400], "counts": table.masks.rle(row, 300, 400)} for row in range(4)]
    assert coco_mask.toBbox(masks)[:, 0].tolist() == [0, 1, 3, 4]


def test_an_area_that_is_missing_or_a_dummy_is_the_boxs(read):
    areas = [{}, {"area": 0}, {"area": None}, {"area": -1}, {"area": 123.5}]
    table = read(one_image(*({"bbox": [0, 0, 200, 200], **area} for area in areas)))
    assert table.areas.tolist() == [40_000] * 4 + [123.5]
    assert table.masks is None


def test_one_mask_in_every_encoding(read):
    polygon = [0, 0, 2, 0, 2, 100, 0, 100]
    counts = [0, 100, 200, 100, 300 * 400 - 400]
    expected = np.zeros((300, 400), np.uint8, order="F")
    expected[:100, :2] = 1
    compressed = coco_mask.encode(expected)["counts"]
    forms = [[polygon], polygon, [[5, 5, 9, 9], polygon]]
    forms += [{"size": [300, 400], "counts": each} for each in (counts, compressed.decode())]
    table = read(one_image(*({"segmentation": form} for form in forms)))
    assert [table.masks.rle(row, 300, 400) for row in range(5)] == [compressed] * 5
    assert table.boxes.tolist() == [[0, 0, 2, 100]] * 5


def test_masks_that_enclose_nothing_or_do_not_fit(read):
    forms = [[[5, 5, 9, 9]], [], {"size": [3, 4], "counts": [12]}]
    masks = read(one_image(*({"bbox": [1, 1, 5, 5], "segmentation": form} for form in forms))).masks
    assert masks.rle(0, 300, 400) is masks.rle(1, 300, 400) is None
    with pytest.raises(DetlabError, match=r"truth\.json.*size is \[3, 4\]"):
        masks.rle(2, 300, 400)


@pytest.mark.parametrize("project", ["pets", "cat"])
def test_roboflows_parent_category_is_no_class(read, project):
    content = one_image({"bbox": [1, 1, 5, 5]})
    content["categories"] = [
        {"id": 0, "name": project, "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": project},
        {"id": 2, "name": "dog", "supercategory": project},
    ]
    classes = read(content).classes
    assert (classes.names, classes.ids) == (("cat", "dog"), (1, 2))


def test_two_classes_in_use_may_not_share_a_name(read):
    content = one_image({"bbox": [1, 1, 5, 5]}, {"bbox": [1, 1, 5, 5], "category_id": 2})
    with pytest.raises(DetlabError, match="category id 2, which it does not list"):
        read(content)
    content["categories"].append({"id": 2, "name": "cat"})
    with pytest.raises(DetlabError, match="2 classes called 'cat'"):
        read(content)


def test_objects_of_an_unlisted_image_are_reported(read):
    table = read(one_image({"bbox": [1, 1, 5, 5]}, {"bbox": [1, 1, 5, 5], "image_id": 9}))
    assert len(table.boxes) == 1
    assert "unknown_image" in kinds(table.problems)


def test_the_official_folder_with_its_other_tasks(tmp_path):
    write_coco(tmp_path, splits := random_splits())
    content = coco_content(SAMPLES, IDS)
    for name in ("person_keypoints_val2017", "captions_val2017", "instances_val2014"):
        write(tmp_path / f"annotations/{name}.json", json.dumps(content | {"annotations": []}))
    del content["annotations"]
    write(tmp_path / "annotations/image_info_test-dev2017.json", json.dumps(content))
    assert objects_in(load_splits(Source(root=tmp_path)).val) == objects_written(splits["val"])
    test = load_val(Source(root=tmp_path, val="test-dev2017"))
    assert (test.labelled, len(test)) == (False, 4)
    with pytest.raises(DetlabError, match="no labels to validate on"):
        load_splits(Source(root=tmp_path, val="test"))


def test_roboflow_splits_reuse_ids_and_file_names(tmp_path):
    for split, samples in zip(("train", "valid"), random_splits().values(), strict=True):
        content = coco_content(samples, IDS)
        for image, sample in zip(content["images"], samples, strict=True):
            image["file_name"] = f"{image['id']}.jpg"
            write_image(tmp_path / split / image["file_name"], sample)
        write(tmp_path / split / "_annotations.coco.json", json.dumps(content))
    both = load_val(Source(root=tmp_path, val="all"))
    assert both.image_ids == (*(f"train/{n}" for n in range(6)), *(f"valid/{n}" for n in range(4)))
    assert [list(both.images.read(n).shape[:2]) for n in range(10)] == both.sizes.tolist()
    (tmp_path / "valid/1.jpg").unlink()
    with pytest.raises(DetlabError, match=r"1\.jpg is missing"):
        load_splits(Source(root=tmp_path))
