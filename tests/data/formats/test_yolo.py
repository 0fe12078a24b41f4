import pytest
from pycocotools import mask as coco_mask

from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.errors import DetlabError
from tests.data.readback import kinds, objects_in, objects_written, rewrite
from tests.data.writers import Sample, random_splits, write, write_image, write_yolo

BLANK = Sample("a", 100, 200, ())
ROW = "0 0.5 0.5 0.5 0.5\n"


@pytest.fixture
def read(tmp_path):
    def read(rows, config="names: [cat, dog]"):
        root = tmp_path / "images" / "pets"
        write(root / "data.yaml", config)
        write_image(root / "images/a.b.JPG", BLANK)
        write(root / "labels/a.b.txt", rows)
        return load_val(Source(format="yolo", root=root, val="all"))

    return read


@pytest.mark.parametrize(
    "row",
    [
        "1 0.5 0.25 0.5 0.5",
        "1.0\t.5\t.25\t5e-1\t.5 ",
        "1 0,5 0,25 0,5 0,5",
        "1,0.5,0.25,0.5,0.5",
        "1;0,5;0,25;0,5;0,5",
    ],
)
def test_a_row_however_it_is_typed(read, row):
    assert objects_in(read(row)) == {"a.b": [("dog", (50, 0, 150, 50))]}


def test_rounding_past_the_edge_is_clipped_and_more_is_left_as_labelled(read):
    assert read("0 0.5 0.5 1.0004 1.0004\n0 1 0.5 0.5 0.5").boxes.tolist() == [
        [0, 0, 200, 100],
        [150, 25, 250, 75],
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 100 50 20 20", "not pixels"),
        ("2 0.5 0.5 0.1 0.1", "class 2, and the classes run from 0 to 1"),
        ("0 0.5 0.5 0.1 0.1 0.97", "6 columns"),
        ("0 0.5 0.5 0.1 0.1 0.5 0.5 2", "kpt_shape"),
        ("cat 0.5 0.5 0.1 0.1", "five numbers"),
        ("0 nan 0.5 0.1 0.1", "coordinate nan"),
    ],
)
def test_a_bad_row_is_named_by_file_and_line(read, row, cause):
    with pytest.raises(DetlabError, match=rf"a\.b\.txt, line 3, .*{cause}"):
        read(f"{ROW}\n{row}")


def test_a_polygon_gives_a_box_and_a_mask(read):
    table = read(f"{ROW}1 0.1 0.1 0.6 0.1 0.1 0.9")
    assert table.boxes[1].tolist() == [20, 10, 120, 90]
    assert table.masks.rle(0, 100, 200) is None
    assert coco_mask.area({"size": [100, 200], "counts": table.masks.rle(1, 100, 200)}) == pytest.approx(
        4000, rel=0.01
    )


def test_declared_keypoints_are_not_a_polygon(read):
    table = read("0 0.5 0.5 0.5 0.5 0.1 0.1 0.2 0.2", "names: {0: cat}\nkpt_shape: [2, 2]")
    assert (table.boxes.tolist(), table.masks) == ([[50, 25, 150, 75]], None)


def test_class_names_stay_as_typed(read):
    assert read(ROW, "names: [no, on, 010]").classes.names == ("no", "on", "010")
    assert read("10 .5 .5 .1 .1", "names:\n  10: ten\n  2: two").classes.names == ("two", "ten")


def test_an_edit_that_keeps_the_file_size_is_seen(read):
    before, after = read(ROW), read(ROW.replace("0", "1", 1))
    assert (before.labels.tolist(), after.labels.tolist()) == ([0], [1])
    assert before.fingerprint() != after.fingerprint()


def test_two_images_for_one_label_file(read, tmp_path):
    write_image(tmp_path / "images/pets/images/a.b.png", BLANK)
    with pytest.raises(DetlabError, match=r"fits both a\.b\.JPG and a\.b\.png"):
        read(ROW)


def test_missing_label_files_are_reported_and_empty_ones_are_not(tmp_path):
    write_yolo(tmp_path, random_splits())
    (tmp_path / "labels/train/train_0001.txt").unlink()
    (tmp_path / "images/train/train_0002.jpg").unlink()
    train = load_splits(Source(root=tmp_path)).train
    assert (len(train), kinds(train.problems)) == (5, ["unused_labels", "missing_labels"])
    for path in (tmp_path / "labels/val").iterdir():
        path.unlink()
    write(tmp_path / "labels/train/val_0000.txt", ROW)
    with pytest.raises(DetlabError, match="No image in the split val has a label file"):
        load_splits(Source(root=tmp_path))


@pytest.mark.parametrize(
    "paths",
    [
        "path: /home/other/pets\ntrain: /home/other/pets/images/day\nval: [images/night/]",
        "train: C:\\pets\\images\\day\nval: ..\\images\\night\ntest: # optional",
        "train: lists/a.txt\nval: ./images/night",
    ],
)
def test_the_config_says_which_images_are_which(tmp_path, paths):
    splits = random_splits()
    write_yolo(tmp_path, {"day": splits["train"], "night": splits["val"]})
    rewrite(tmp_path / "data.yaml", "day: images/day\nnight: images/night", paths)
    write(tmp_path / "lists/a.txt", "".join(f"/mnt/old/images/day/{s.stem}.jpg\n" for s in splits["train"]))
    loaded = load_splits(Source(root=tmp_path))
    assert objects_in(loaded.train) == objects_written(splits["train"])
    assert objects_in(loaded.val) == objects_written(splits["val"])


def test_a_config_that_validates_on_the_training_images_gets_a_split_of_its_own(tmp_path):
    write_yolo(tmp_path, {"train": random_splits(train=10)["train"]})
    rewrite(tmp_path / "data.yaml", "names", "val: images/train\nnames")
    loaded = load_splits(Source(root=tmp_path))
    assert (len(loaded.train), len(loaded.val), loaded.val_name) == (8, 2, "held_out")


def test_labelimg_folders_each_have_their_own_class_order(tmp_path):
    for split, names in {"train": "cat\ndog\n", "val": "dog\ncat\n"}.items():
        write(tmp_path / split / "classes.txt", names)
        write(tmp_path / split / "1.txt", ROW)
        write_image(tmp_path / split / "1.jpg", BLANK)
    write_image(tmp_path / "runs/detect/train/results.png", BLANK)
    loaded = load_splits(Source(root=tmp_path))
    assert (loaded.train.labels.tolist(), loaded.val.labels.tolist(), len(loaded.train)) == ([0], [1], 1)


def test_label_studios_labels_find_the_images_as_they_were_before_upload(tmp_path):
    write(tmp_path / "export/labels/0a1b2c3d-my_cat.txt", ROW)
    write(tmp_path / "export/classes.txt", "cat\n")
    write_image(tmp_path / "photos/my cat.jpg", BLANK)
    table = load_val(Source(root=tmp_path / "export", images=tmp_path / "photos", val="all"))
    assert objects_in(table) == {"my cat": [("cat", (50, 25, 150, 75))]}
