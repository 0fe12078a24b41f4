import json
import shlex

import pytest

from detlab.data.download.catalogue import OPEN_IMAGES_VOCABULARY
from detlab.data.download.datasets import download
from detlab.data.source import Source
from detlab.data.splits import load_splits
from detlab.errors import DetlabError
from tests.data.download.publisher import contents_of
from tests.data.writers import Sample, write_open_images
from tests.in_process import command

SHOWN = [["person"]] * 5 + [["person", "car"], ["bicycle"], ["car"], []]


@pytest.fixture
def made(publisher, tmp_path):
    """Nine images in each split. Cars and bicycles are vehicles, of which no box is labelled as such."""
    folder = tmp_path / "made"
    samples = {
        split: [
            Sample(
                f"{split}{n}",
                48,
                64,
                tuple((name, (20 * k, 4, 20 * k + 16, 40)) for k, name in enumerate(names)),
            )
            for n, names in enumerate(SHOWN)
        ]
        for split in ("train", "val")
    }
    write_open_images(folder, samples)
    files = contents_of(folder)
    vehicle = {"LabelName": "/m/v", "Subcategory": [{"LabelName": "/m/01"}, {"LabelName": "/m/02"}]}
    hierarchy = {"LabelName": "/m/root", "Subcategory": [{"LabelName": "/m/00"}, vehicle]}
    names = b"LabelName,DisplayName\n" + files["class-descriptions-boxable.csv"] + b"/m/v,Land vehicle\n"
    for remote, content in zip(OPEN_IMAGES_VOCABULARY, (names, json.dumps(hierarchy).encode()), strict=True):
        publisher.offer(remote, content)
    for split in ("train", "validation"):
        sheets = (files[f"{split}-annotations-{kind}.csv"] for kind in ("bbox", "human-imagelabels-boxable"))
        publisher.publish("open_images", split, *sheets)
    publisher.files |= {path: content for path, content in files.items() if path.endswith(".jpg")}
    return folder


@pytest.fixture
def fetch(publisher, made, tmp_path):
    def fetch(**choices):
        download("open_images", tmp_path / "oi", mirror=publisher.url, **choices)
        return load_splits(Source(root=tmp_path / "oi"))

    return fetch


def test_everything_loads_as_the_publishers_own_files_do(fetch, made):
    ours, theirs = fetch().train, load_splits(Source(root=made)).train
    assert ours.image_ids == theirs.image_ids[:-1]  # the last has no boxes
    assert (ours.boxes == theirs.boxes).all()
    assert (ours.verified == theirs.verified[:-3]).all()
    assert (ours.problems, ours.ancestors) == ((), ((), (3,), (3,), ()))


def test_a_class_brings_those_below_it_and_every_box_of_its_images(publisher, made, tmp_path):
    root, classes = f"data.root={tmp_path / 'oi'}", "data.classes=[Land vehicle]"
    output = command("download", "open_images", root, classes, f"mirror={publisher.url}")
    assert shlex.split(output.splitlines()[-1])[1:] == ["train", "data=open_images", root, classes]
    splits = load_splits(Source(root=tmp_path / "oi"))
    assert (splits.val.image_ids, splits.val.labels.tolist()) == (("val5", "val6", "val7"), [0, 1, 2, 1])
    assert len(load_splits(Source(root=tmp_path / "oi", classes=["Land vehicle"])).train.labels) == 3


def test_a_limit_is_shared_by_the_classes(fetch):
    assert fetch(classes=["person", "/m/02"], limit=3).train.image_ids == ("train0", "train1", "train6")


def test_asking_again_adds_and_fetches_only_what_is_new(fetch, publisher):
    fetch(classes=["bicycle"])
    publisher.requests.clear()
    assert fetch(classes=["bicycle"]).train.image_ids == ("train6",)
    assert not publisher.requests
    assert fetch(limit=1).train.image_ids == ("train0", "train6")
    assert publisher.requests == [("train/train0.jpg", None), ("validation/val0.jpg", None)]


def test_an_edited_sheet_is_not_overwritten(fetch, tmp_path):
    fetch(limit=2)
    sheet = tmp_path / "oi/train-annotations-bbox.csv"
    sheet.write_text(edited := sheet.read_text().replace("/m/00", "/m/01"))
    with pytest.raises(DetlabError, match=r"train-annotations-bbox\.csv differs"):
        fetch(limit=3)
    assert sheet.read_text() == edited


def test_a_withdrawn_image_is_left_out_with_its_rows(fetch, publisher, caplog):
    del publisher.files["train/train1.jpg"]
    train = fetch(limit=3).train
    assert (train.image_ids, train.problems) == (("train0", "train2"), ())
    assert "1 images are no longer published, such as train1" in caplog.text


def test_a_mirror_without_images_is_an_error(fetch, publisher):
    publisher.files = {path: content for path, content in publisher.files.items() if ".jpg" not in path}
    with pytest.raises(DetlabError, match="HTTP 404"):
        fetch()


def test_no_image_shows_without_its_rows_and_none_is_fetched_twice(fetch, publisher, tmp_path):
    image, publisher.files["train/train7.jpg"] = publisher.files["train/train7.jpg"], b"<html>Log in</html>"
    with pytest.raises(DetlabError, match=r"train7\.jpg is not an image"):
        fetch()
    assert not [path for path in contents_of(tmp_path / "oi") if "train" in path]
    publisher.files["train/train7.jpg"] = image
    publisher.requests.clear()
    assert len(fetch().train) == 8
    assert [path for path, _ in publisher.requests if path.startswith("train/")] == ["train/train7.jpg"]


def test_a_misspelt_class_stops_before_the_large_files(fetch, publisher):
    with pytest.raises(DetlabError, match="did you mean 'Land vehicle'"):
        fetch(classes=["land vehicle"])
    assert len(publisher.requests) == len(OPEN_IMAGES_VOCABULARY)
