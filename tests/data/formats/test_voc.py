import pytest

from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.errors import DetlabError
from tests.data.readback import kinds, objects_in, objects_written, read_split, rewrite
from tests.data.writers import (
    Sample,
    random_splits,
    voc_xml,
    write,
    write_image,
    write_imagenet_det,
    write_voc,
)


def box(xmin, ymin, xmax, ymax):
    return f"<bndbox><xmin>{xmin}</xmin><ymin>{ymin}</ymin><xmax>{xmax}</xmax><ymax>{ymax}</ymax></bndbox>"


@pytest.fixture
def read(tmp_path):
    def read(*objects, size=(60, 40), file_name="a.jpg", **options):
        write_image(tmp_path / "a.jpg", Sample("a", 40, 60, ()))
        head = (
            f"<filename>{file_name}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        )
        body = "".join(f"<object><name>person</name>{each}</object>" for each in objects)
        write(tmp_path / "a.xml", f"<annotation>{head}{body}</annotation>")
        return load_val(Source(root=tmp_path, val="all", **options))

    return read


def test_the_first_pixel(read):
    assert read(box(1, 1, 60, 40)).boxes.tolist() == [[0, 0, 60, 40]]
    assert read(box(1, 1, 60, 40), origin=0).boxes.tolist() == [[1, 1, 60, 40]]
    assert read(box(0, 12.7, 9, "20,5"), box(5, 5, 9, 9)).boxes.tolist() == [[0, 12.7, 9, 20.5], [5, 5, 9, 9]]
    with pytest.raises(DetlabError, match=r"data\.origin=2 is not valid"):
        read(origin=2)


def test_difficult_may_be_absent_or_empty_and_parts_are_skipped(read):
    head = f"<part><name>head</name>{box(2, 2, 4, 4)}</part>"
    flags = ["<difficult/>", "<difficult>1</difficult>", "<difficult>0</difficult>", head]
    table = read(*(flag + box(1, 1, 9, 9) for flag in flags))
    assert table.difficult.tolist() == [False, True, False, False]
    assert table.boxes.tolist() == [[0, 0, 9, 9]] * 4
    assert (table.classes.names, table.image_ids, table.protocol) == (("person",), ("a",), "voc")


@pytest.mark.parametrize("size", [(0, 0), ("", "")])
def test_a_size_that_is_not_given_comes_from_the_image(read, size):
    assert read(box(1, 1, 9, 9), size=size).sizes.tolist() == [[40, 60]]


@pytest.mark.parametrize("file_name", ["b.jpg", r"C:\Users\me\a.JPEG", "a", ""])
def test_a_stale_file_name_does_not_matter(read, tmp_path, file_name):
    write_image(tmp_path / "b.jpg", Sample("b", 9, 9, ()))
    table = read(box(1, 1, 9, 9), file_name=file_name)
    assert table.images.name(0).endswith("/a.jpg")
    assert [(p.kind, p.file[-5:]) for p in table.problems] == [("missing_labels", "b.jpg")]


def test_every_damaged_file_is_listed_and_the_first_stops_training(tmp_path):
    write_voc(tmp_path, random_splits())
    rewrite(tmp_path / "Annotations/train_0000.xml", "<xmin>", "<xmin>about ")
    rewrite(tmp_path / "Annotations/train_0001.xml", "</size>", "")
    table = read_split(tmp_path, "train")
    assert (len(table), kinds(table.problems)) == (4, ["unreadable_labels"] * 2)
    assert "line" in table.problems[1].message
    with pytest.raises(DetlabError, match=r"train_0000\.xml has 'about \d+' for <xmin>.*1 more"):
        load_splits(Source(root=tmp_path))


def test_2007_and_2012_train_together(tmp_path):
    samples = random_splits(train=12)["train"]
    years = {
        "2007": {"trainval": samples[:4], "train": samples[:2], "test": samples[8:]},
        "2012": {"trainval": samples[4:8]},
    }
    for year, splits in years.items():
        write_voc(root := tmp_path / f"VOCdevkit/VOC{year}", splits)
        write(root / "ImageSets/Main/car_trainval.txt", "train_0000  1\ntrain_0001 -1\n")
        write(root / "ImageSets/Layout/train.txt", "train_0000  1\n")
        write_image(root / "SegmentationClass/train_0004.png", samples[0])
    loaded = load_splits(Source(root=tmp_path))
    assert (loaded.train_name, loaded.val_name) == ("2007_trainval+2012_trainval", "2007_test")
    assert objects_in(loaded.train) == objects_written(samples[:8])
    assert all("JPEGImages" in loaded.train.images.name(n) for n in range(8))
    assert len(load_splits(Source(root=tmp_path, train=["2007_train", "2007_trainval"])).train) == 4


def test_cvat_keeps_namesakes_in_folders(tmp_path):
    samples = random_splits()["train"][:2]
    for folder, sample in zip(("left", "right"), samples, strict=True):
        write(tmp_path / f"Annotations/{folder}/1.xml", voc_xml(sample, f"{folder}/1.jpg"))
        write_image(tmp_path / f"JPEGImages/{folder}/1.jpg", sample)
    write(tmp_path / "ImageSets/Main/default.txt", "left/1\nright/1\n")
    table = load_val(Source(root=tmp_path, val="default"))
    assert table.image_ids == ("JPEGImages/left/1.jpg", "JPEGImages/right/1.jpg")
    assert [table.images.read(n).shape[:2] for n in range(2)] == [(s.height, s.width) for s in samples]


def test_lists_and_files_that_disagree_are_reported(tmp_path):
    write_voc(tmp_path, random_splits())
    (tmp_path / "Annotations/train_0001.xml").unlink()
    rewrite(tmp_path / "ImageSets/Main/train.txt", "train_0002\n", "")
    assert kinds(load_splits(Source(root=tmp_path)).train.problems) == ["in_no_split", "missing_labels"]
    for path in tmp_path.glob("Annotations/val_*"):
        path.unlink()
    with pytest.raises(DetlabError, match=r"None of the images in .*val\.txt has an XML file"):
        load_splits(Source(root=tmp_path))


def test_imagenet_with_its_devkit(tmp_path):
    write_imagenet_det(tmp_path, splits := random_splits())
    wordnet = {"person": "n00007846", "car": "n02958343", "bicycle": "n02834778"}
    for path in tmp_path.rglob("*.xml"):
        for name, wordnet_id in wordnet.items():
            path.write_text(path.read_text().replace(f">{name}<", f">{wordnet_id}<"))
    write(
        tmp_path / "devkit/data/map_det.txt",
        "".join(f"{w} {n} {name}\n" for n, (name, w) in enumerate(wordnet.items())),
    )
    write(tmp_path / "devkit/data/ILSVRC2015_det_validation_blacklist.txt", "2 n02958343\n4 n02834778\n")
    next(tmp_path.rglob("train_0005.xml")).unlink()
    (tmp_path / "ImageSets/DET/train.txt").rename(tmp_path / "ImageSets/DET/train_1.txt")
    write_image(tmp_path / "Data/CLS-LOC/val/val_0000.JPEG", splits["train"][0])
    loaded = load_splits(Source(root=tmp_path))
    assert objects_in(loaded.train) == objects_written(splits["train"])
    assert "/DET/" in loaded.val.images.name(0)
    assert (loaded.val.protocol, loaded.val.classes.ids) == ("imagenet", tuple(wordnet.values()))
    assert loaded.val.blacklist.tolist() == [[1, 1], [3, 2]]
    assert load_val(Source(root=tmp_path, classes=["bicycle"])).blacklist.tolist() == [[3, 0]]
