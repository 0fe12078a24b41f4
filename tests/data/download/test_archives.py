import json
import shlex
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from detlab.data.download.catalogue import PUBLICATIONS
from detlab.data.download.datasets import download
from detlab.data.download.placing import holding
from detlab.data.source import Source
from detlab.data.splits import load_splits
from detlab.errors import DetlabError
from tests.commands import detlab
from tests.data.download.publisher import contents_of, tarred, zipped
from tests.data.writers import random_splits, write_coco, write_voc
from tests.in_process import command

YEAR = "VOCdevkit/VOC2007/"


def voc_files(folder, prefix, **counts):
    splits = random_splits(train=counts.get("train", 0), val=counts.get("val", counts.get("test", 0)))
    splits = {
        name: [type(s)(f"{folder.name}_{s.stem}", s.height, s.width, s.objects) for s in samples]
        for name, samples in zip(
            ("train", "test" if "test" in counts else "val"), splits.values(), strict=True
        )
        if samples
    }
    write_voc(folder, splits | ({} if "test" in counts else {"trainval": splits["train"] + splits["val"]}))
    return contents_of(folder, prefix)


@pytest.fixture
def voc(publisher, tmp_path):
    files = {
        "2007_trainval": voc_files(tmp_path / "a", YEAR, train=3, val=2),
        "2007_test": voc_files(tmp_path / "b", YEAR, test=4),
        "2012_trainval": voc_files(tmp_path / "c", "VOCdevkit/VOC2012/", train=4, val=3),
    }
    for split, own in files.items():
        publisher.publish("voc", split, tarred(own))
    return files


@pytest.fixture
def coco(publisher, tmp_path):
    write_coco(tmp_path / "made", random_splits())
    labels = contents_of(tmp_path / "made/annotations", "annotations/") | {
        "annotations/captions_val2017.json": b"{}"
    }
    for split in ("train2017", "val2017"):
        publisher.publish(
            "coco", split, zipped(contents_of(tmp_path / "made" / split, f"{split}/")), zipped(labels)
        )
    listed = json.loads(labels["annotations/instances_val2017.json"])
    del listed["annotations"]
    publisher.publish(
        "coco",
        "test-dev2017",
        zipped(contents_of(tmp_path / "made/val2017", "test2017/")),
        zipped({"annotations/image_info_test-dev2017.json": json.dumps(listed)}),
    )


def as_printed(output):
    """The splits that the command on the last line would train on."""
    _, verb, *overrides = shlex.split(output.splitlines()[-1])
    assert verb == "train"
    keys = dict(word.replace("data=", "format=").removeprefix("data.").split("=") for word in overrides)
    return load_splits(Source(**keys))


def test_voc_arrives_as_07_plus_12_and_is_fetched_once(publisher, voc, tmp_path):
    arguments = ("download", "voc", f"data.root={tmp_path / 'my voc'}", f"mirror={publisher.url}")
    output = command(*arguments)
    splits = as_printed(output)
    assert (splits.train_name, len(splits.train)) == ("2007_trainval+2012_trainval", 12)
    assert (splits.val_name, len(splits.val)) == ("2007_test", 4)
    assert "Flickr" in output
    assert contents_of(tmp_path / "my voc") == {k: v for files in voc.values() for k, v in files.items()}
    assert not list((tmp_path / "my voc").rglob("*.tar"))
    assert "already there" in command(*arguments)
    assert len(publisher.requests) == 3


def test_a_deleted_file_comes_back_and_an_edited_one_is_kept(publisher, voc, tmp_path):
    root = tmp_path / "voc"
    download("voc", root, splits=["2007"], mirror=publisher.url)
    whole = contents_of(root)
    assert whole == voc["2007_trainval"] | voc["2007_test"]
    image, xml = root / YEAR / "JPEGImages/b_val_0000.jpg", root / YEAR / "Annotations/b_val_0001.xml"
    image.unlink()
    xml.write_text("my corrections")
    with pytest.raises(DetlabError, match=r"b_val_0001\.xml differs from the published file"):
        download("voc", root, splits=["2007"], mirror=publisher.url)
    assert (xml.read_text(), image.exists()) == ("my corrections", False)
    xml.unlink()
    download("voc", root, splits=["2007"], mirror=publisher.url)
    assert contents_of(root) == whole
    assert len(publisher.requests) == 3  # the archive waited for the conflict to be settled


@pytest.mark.parametrize("activity", ["Downloading", "Unpacking"])
def test_an_interruption_shows_nothing_and_loses_nothing(publisher, voc, tmp_path, activity):
    def interrupt(doing, done, total):
        if doing.startswith(activity) and done > total / 2:
            raise KeyboardInterrupt

    root = tmp_path / "voc"
    with pytest.raises(KeyboardInterrupt):
        download("voc", root, splits=["test"], mirror=publisher.url, progress=interrupt)
    assert contents_of(root) == {}
    download("voc", root, splits=["test"], mirror=publisher.url)
    assert contents_of(root) == voc["2007_test"]
    assert len(publisher.requests) == 1


def test_a_splits_list_is_the_last_thing_to_arrive(publisher, voc, tmp_path, monkeypatch):
    download("voc", tmp_path / "voc", splits=["2007_trainval"], mirror=publisher.url)
    moved, rename = [], Path.rename
    monkeypatch.setattr(Path, "rename", lambda path, target: moved.append(rename(path, target).name))
    download("voc", tmp_path / "voc", splits=["2007_test"], mirror=publisher.url)
    assert (len(moved), moved[-1]) == (9, "test.txt")


def test_coco_split_by_split(publisher, coco, tmp_path):
    arguments = ("download", "data=coco", f"data.root={tmp_path / 'coco'}", f"mirror={publisher.url}")
    assert "eval weights=RUN" in (output := command(*arguments, "splits=test"))
    assert output.endswith("data.val=test-dev2017\n")
    splits = as_printed(command(*arguments, "splits=val"))
    assert (splits.train_name, splits.val_name, len(splits.train) + len(splits.val)) == (
        "val2017",
        "held_out",
        4,
    )
    splits = as_printed(command(*arguments, "splits=[train2017,val2017]"))
    assert (len(splits.train), len(splits.val), splits.train.masks is not None) == (6, 4, True)


def test_cocos_labels_are_fetched_once_for_both_splits(publisher, coco, tmp_path):
    download("coco", tmp_path / "coco", mirror=publisher.url)
    assert contents_of(tmp_path / "coco") == contents_of(tmp_path / "made")
    assert [path for path, _ in publisher.requests] == [
        "zips/train2017.zip",
        "annotations/annotations_trainval2017.zip",
        "zips/val2017.zip",
    ]


def test_bccd_from_a_mirror_in_a_process_without_torch(publisher, tmp_path):
    (archive,) = PUBLICATIONS["bccd"].splits["all"]
    files = voc_files(tmp_path / "made", "BCCD/", train=5, val=3) | {"LICENSE": b"MIT"}
    repository = files | {"example.jpg": b"", "export.py": b""}
    publisher.offer(
        archive.remote, zipped({f"{archive.top}/{name}": own for name, own in repository.items()})
    )
    arguments = ("download", "bccd", f"data.root={tmp_path / 'bccd'}", f"mirror={publisher.url}")
    output = detlab(tmp_path, *arguments, PYTHONPROFILEIMPORTTIME=1)
    assert " numpy\n" in output
    assert " torch\n" not in output
    assert "cosmicad and akshaylamba" in output
    assert contents_of(tmp_path / "bccd") == files
    assert len(load_splits(Source(root=tmp_path / "bccd")).train) == 5


def special(kind):
    member = tarfile.TarInfo(f"{YEAR}special")
    member.type, member.linkname = kind, "a.txt"
    return member


@pytest.mark.parametrize(
    ("names", "members"),
    [
        ([f"{YEAR}../../../../../outside.txt"], []),
        (["{tmp}/outside.txt"], []),
        ([f"{YEAR}..\\..\\outside.txt"], []),
        *(([], [special(kind)]) for kind in (tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE)),
    ],
)
def test_a_tar_with_more_than_plain_files_inside_it_is_refused(publisher, tmp_path, names, members):
    files = {name.format(tmp=tmp_path): b"text" for name in [f"{YEAR}a.txt", *names]}
    publisher.publish("voc", "2007_test", tarred(files, *members))
    with pytest.raises(DetlabError, match="is a link, a device or a path that leads outside"):
        download("voc", tmp_path / "voc", splits=["2007_test"], mirror=publisher.url)
    assert not list(tmp_path.rglob("*.txt"))


def zipped_link():
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    return zipped({link: "a.txt"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>Please log in</html>", "not a zip file"),
        (zipped({"README": ""}), "it lacks BCCD"),
        (zipped({"../outside.txt": ""}), "leads outside"),
        (zipped_link(), "is a link"),
    ],
    ids=["page", "other", "escape", "link"],
)
def test_an_unusable_zip_is_discarded(publisher, tmp_path, content, cause):
    publisher.offer(PUBLICATIONS["bccd"].splits["all"][0].remote, content)
    with pytest.raises(DetlabError, match=cause):
        download("bccd", tmp_path, mirror=publisher.url)
    assert contents_of(tmp_path) == {}
    assert not list(tmp_path.rglob("*.zip"))


def test_a_full_disk_is_noticed_before_the_first_byte(publisher, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=30e9))
    with pytest.raises(DetlabError, match=r"needs about 39\.7 GB more .* where 30\.0 GB is free"):
        download("coco", tmp_path, mirror=publisher.url)
    assert not publisher.requests


def test_one_download_at_a_time(publisher, tmp_path):
    with holding(tmp_path), pytest.raises(DetlabError, match="Another download"):
        download("bccd", tmp_path, mirror=publisher.url)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a dataset"),
        ("cityscapes", "register at https://www.cityscapes-dataset.com"),
        ("imagenet_det", "register at https://image-net.org"),
        ("openimages", "did you mean 'open_images'?"),
        ("voc", "data.root has no value"),
        ("voc data.root=x split=2007", "did you mean 'splits'?"),
        ("voc data.root=x splits=2010", "choose from 2007_trainval, 2007_test, 2012_trainval"),
        ("voc data.root=x limit=10", "comes in whole archives"),
        ("voc coco data.root=x", "name one dataset"),
        ("open_images data.root=x limit=0", "limit=0 is not valid"),
        ("open_images data.root=x data.classes=[]", "Cannot read"),
    ],
)
def test_a_mistyped_command_touches_nothing(publisher, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in command("download", *arguments.split(), f"mirror={publisher.url}", status=1)
    assert not publisher.requests
    assert not list(tmp_path.iterdir())


def test_vocs_addresses_and_checksums_are_those_that_torchvision_has():
    from torchvision.datasets.voc import DATASET_YEAR_DICT

    remotes = [archive.remote for (archive,) in PUBLICATIONS["voc"].splits.values()]
    theirs = [DATASET_YEAR_DICT[year] for year in ("2007", "2007-test", "2012")]
    assert [(f"{r.host}/{r.path}", r.md5) for r in remotes] == [(each["url"], each["md5"]) for each in theirs]
