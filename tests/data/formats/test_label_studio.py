import json

import pytest

from detlab.data.source import Source
from detlab.data.splits import load_val
from tests.data.readback import kinds, objects_in
from tests.data.writers import Sample, label_studio_task, write, write_image

SAMPLE = Sample("my cat", 100, 200, (("cat", (100, 10, 140, 30)),))


@pytest.fixture
def read(tmp_path):
    def read(*tasks):
        write_image(tmp_path / "photos/my cat.jpg", SAMPLE)
        write(tmp_path / "project-1-at-2025-01-01.json", json.dumps(tasks))
        return load_val(Source(root=tmp_path, val="all"))

    return read


@pytest.fixture
def task():
    return label_studio_task(17, SAMPLE)


@pytest.mark.parametrize(
    "address",
    [
        "/data/upload/3/0a1b2c3d-my_cat.jpg",
        "/data/local-files/?d=old%5Cmy%20cat.jpg",
        "s3://pets/my%20cat.jpg?x=a.png",
    ],
)
def test_the_image_behind_an_address(read, task, address):
    table = read(task | {"data": {"note": "hello", "photo": address}})
    assert objects_in(table) == {"my cat": list(SAMPLE.objects)}
    assert (table.image_ids, table.problems) == ((17,), ())


def test_a_turned_rectangle_gives_the_box_around_it(read, task):
    task["annotations"][0]["result"][0]["value"]["rotation"] = 90
    assert read(task).boxes.round(6).tolist() == [[80, 10, 100, 50]]


def test_polygons_and_classes_kept_apart_from_their_regions(read, task):
    regions = task["annotations"][0]["result"]
    del regions[0]["value"]["rectanglelabels"]
    regions[0]["type"] = "rectangle"
    regions.append(regions[0] | {"type": "labels", "value": regions[0]["value"] | {"labels": ["cat"]}})
    regions.append(
        {"type": "polygonlabels", "value": {"points": [[0, 0], [10, 0], [0, 10]], "polygonlabels": ["dog"]}}
    )
    regions.append(
        {"type": "keypointlabels", "value": {"x": 1, "y": 1, "width": 1, "keypointlabels": ["eye"]}}
    )
    regions.append({"type": "choices", "value": {"choices": ["indoors"]}})
    table = read(task)
    assert objects_in(table) == {"my cat": [*SAMPLE.objects, ("dog", (0, 0, 20, 10))]}
    assert table.masks.rle(1, 100, 200)
    assert kinds(table.problems) == ["unused_labels"]


def test_unfinished_tasks_are_not_empty_images(read, task):
    skipped = {"data": {"image": "other.jpg"}, "annotations": [{"was_cancelled": True, "result": []}]}
    task["annotations"].insert(0, {"result": []})
    table = read(task, skipped)
    assert (len(table), len(table.boxes)) == (1, 1)
    assert kinds(table.problems) == ["several_annotations", "missing_labels"]


def test_the_minimal_export(read, task):
    region = task["annotations"][0]["result"][0]["value"] | {"original_width": 200, "original_height": 100}
    table = read({"id": 17, "image": task["data"]["image"], "label": [region], "annotation_id": 1})
    assert objects_in(table) == {"my cat": list(SAMPLE.objects)}
