import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from detlab.data.check.inspection import inspect_dataset
from detlab.data.pipeline.resize import Resize
from detlab.data.source import Source
from detlab.errors import DetlabError
from tests.data.writers import WRITERS, Sample, random_splits, write_coco, write_voc, write_yolo


def inspect(root, max_dets=100, **keys):
    return inspect_dataset(Source(root=root, **keys), Resize(512), max_dets)


def found(root, **keys):
    return sorted((problem.kind, Path(problem.file).name) for problem in inspect(root, **keys).problems)


@pytest.mark.parametrize("format", WRITERS)
def test_a_clean_dataset_has_its_counts_and_no_problems(tmp_path, format):
    splits = random_splits()
    WRITERS[format](tmp_path, splits)
    inspection = inspect(tmp_path)
    counts = [(len(table), len(table.labels)) for table in inspection.splits.values()]
    assert counts == [(len(own), sum(len(sample.objects) for sample in own)) for own in splits.values()]
    assert (inspection.format, len(inspection.readable)) == (format, 10)
    assert [problem.kind for problem in inspection.problems] == ["unused_class"] * (format == "cityscapes")


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "open_images"])
def test_half_a_jpeg_and_an_empty_file_are_each_named_once(tmp_path, format):
    WRITERS[format](tmp_path, random_splits())
    half, empty = (next(tmp_path.rglob(f"{stem}.jpg")) for stem in ("train_0001", "val_0002"))
    half.write_bytes(half.read_bytes()[: half.stat().st_size * 3 // 4])
    empty.write_bytes(b"")
    assert found(tmp_path) == [("unreadable_image", "train_0001.jpg"), ("unreadable_image", "val_0002.jpg")]


def test_a_missing_image_and_one_of_another_size(tmp_path):
    write_coco(tmp_path, random_splits())
    (tmp_path / "train2017/train_0001.jpg").unlink()
    Image.new("RGB", (200, 100)).save(tmp_path / "val2017/val_0001.jpg")
    assert found(tmp_path) == [("missing_image", "train_0001.jpg"), ("size_mismatch", "val_0001.jpg")]


def test_an_image_that_exif_turns_upright_fits_its_labels(tmp_path):
    write_coco(tmp_path, random_splits())
    path, exif = tmp_path / "val2017/val_0001.jpg", Image.Exif()
    exif[0x0112] = 6
    with Image.open(path) as image:
        assert image.width != image.height
        stored = image.transpose(Image.Transpose.ROTATE_90)
    stored.save(path, exif=exif)
    assert found(tmp_path) == []


def test_labels_alone_are_checked_with_one_word_about_the_images(tmp_path):
    write_coco(tmp_path, random_splits())
    assert found(tmp_path / "annotations") == [("missing_image", "annotations")]


def test_a_copy_in_another_split_is_named_with_its_original_whatever_its_metadata(tmp_path):
    write_yolo(tmp_path, random_splits())
    original, copy = tmp_path / "images/train/train_0001.jpg", tmp_path / "images/val/val_0001.jpg"
    content = original.read_bytes()
    copy.write_bytes(content[:2] + b"\xff\xfe\x00\x04hi" + content[2:])  # with a comment
    (problem,) = inspect(tmp_path).problems
    assert (problem.kind, problem.file) == ("image_in_two_splits", copy.as_posix())
    assert problem.message.startswith(
        f"{copy.as_posix()} in val is the same image as {original.as_posix()} in train"
    )


def test_trainval_repeats_neither_images_nor_problems(tmp_path):
    splits = random_splits()
    splits["train"][1] = replace(splits["train"][0], stem="twin")
    splits["train"][2] = Sample("flat", 50, 50, (("car", (30, 30, 10, 40)),))
    test = [splits["train"][0], splits["val"][1]]
    write_voc(tmp_path, splits | {"trainval": (splits["train"] + splits["val"])[::-1], "test": test})
    shutil.copy(tmp_path / "JPEGImages/train_0000.jpg", tmp_path / "JPEGImages/twin.jpg")
    assert found(tmp_path) == [
        ("broken_box", "flat.jpg"),
        ("duplicate_image", "twin.jpg"),
        ("image_in_two_splits", "train_0000.jpg"),
        ("image_in_two_splits", "val_0001.jpg"),
    ]
    assert len(inspect(tmp_path).whole) == 10
    assert list(inspect(tmp_path, train="trainval").splits) == ["trainval", "test"]


def test_classes_are_joined_by_name_and_their_absence_is_told(tmp_path):
    box = (5, 5, 30, 30)
    splits = {"train": [Sample("a", 50, 50, (("car", box),))], "val": [Sample("b", 50, 50, (("bus", box),))]}
    write_voc(tmp_path, splits)
    inspection = inspect(tmp_path)
    assert inspection.whole.classes.names == ("car", "bus")
    assert [problem.message for problem in inspection.problems] == [
        "The split train has no object of the class 'bus', of which val has 1.",
        "The split val has no object of the class 'car', of which train has 1.",
    ]
    assert found(tmp_path, classes=["bus"]) == [("absent_class", "train.txt")]


def test_150_objects_are_too_many_at_100_and_not_at_300(tmp_path):
    grid = tuple(("car", (x, y, x + 8, y + 8)) for x in range(0, 150, 10) for y in range(0, 100, 10))
    splits = random_splits()
    splits["val"].append(Sample("grid", 100, 150, grid))
    write_coco(tmp_path, splits)
    assert found(tmp_path) == [("too_many_objects", "grid.jpg")]
    assert found(tmp_path, max_dets=300) == []


def test_one_unreadable_split_is_a_problem_and_all_of_them_an_error(tmp_path):
    write_coco(tmp_path, random_splits())
    (tmp_path / "annotations/instances_val2017.json").write_text("{")
    assert found(tmp_path) == [("unreadable_labels", "instances_val2017.json")]
    (tmp_path / "annotations/instances_train2017.json").write_text("{")
    with pytest.raises(DetlabError, match=r"instances_train2017\.json, line 1, is not valid JSON"):
        inspect(tmp_path, format="coco")


def test_bccd(real_data):
    inspection = inspect(real_data / "bccd")
    assert {name: len(table) for name, table in inspection.splits.items()} == (
        {"train": 205, "val": 87, "trainval": 292, "test": 72}
    )
    assert len(inspection.whole.labels) == 4888
    assert [problem.kind for problem in inspection.problems] == ["vanishing_box"] * 2
