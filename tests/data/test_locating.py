import unicodedata
from pathlib import Path

import pytest

from detlab.data.folders import DatasetFiles
from detlab.data.locating import ImageFinder
from detlab.data.source import Source
from detlab.errors import DetlabError
from tests.data.writers import write


@pytest.mark.parametrize(
    ("present", "written", "expected"),
    [
        (["images/a.JPG"], r"C:\Users\me\Desktop\a.jpg", "images/a.JPG"),
        (["a.png", "a.jpg"], "/home/other/a.png", "a.png"),
        (["A.jpg", "a.jpg"], "A", "A.jpg"),
        (["left/1.jpg", "right/1.jpg"], r"old\right\1.jpg", "right/1.jpg"),
        (["left/1.jpg", "right/2.jpg"], "right/1.jpg", None),
        (["images/train/1.jpg", "images/val/1.jpg"], "1.jpg", "images/val/1.jpg"),
        (["train/1.jpg", "val/2.jpg"], "1.jpg", None),
        (["train/1.jpg"], "1.jpg", "train/1.jpg"),
        (["JPEGImages/2.jpg", "SegmentationClass/1.png"], "1.jpg", None),
        ([unicodedata.normalize("NFD", "é.jpg")], "é.jpg", unicodedata.normalize("NFD", "é.jpg")),
        (["a.jpg"], "images/0a1b2c3d-a.jpg", "a.jpg"),
    ],
)
def test_which_file_a_validation_label_means(present, written, expected):
    finder = ImageFinder([f"/data/{path}" for path in present], Path("/data"))
    assert finder.find(written, "/data/labels/val.json", "val") == (expected and f"/data/{expected}")


def test_namesakes_that_nothing_tells_apart_are_an_error(tmp_path):
    for folder in ("left", "right"):
        write(tmp_path / folder / "1.jpg", "")
    with pytest.raises(DetlabError, match=r"could be .*left/1\.jpg or .*right/1\.jpg"):
        DatasetFiles(Source(root=tmp_path)).images.find("1.jpg")


def test_links_are_followed_but_not_in_circles(tmp_path):
    write(tmp_path / "disk/1.jpg", "")
    (root := tmp_path / "data").mkdir()
    (root / "images").symlink_to(tmp_path / "disk")
    (root / "up").symlink_to(tmp_path)
    assert DatasetFiles(Source(root=root)).images.paths == [(root / "images/1.jpg").as_posix()]
