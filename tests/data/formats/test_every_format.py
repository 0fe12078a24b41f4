import contextlib
import pickle
import random
import shutil
from dataclasses import replace
from importlib.metadata import EntryPoint

import pytest

from detlab.data.dataset import open_dataset
from detlab.data.formats import registry
from detlab.data.images import IMAGE_SUFFIXES
from detlab.data.problems import Problem
from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.errors import DetlabError
from tests.data.readback import objects_in, objects_written
from tests.data.writers import COLOURS, WRITERS, random_splits, write

every_format = pytest.mark.parametrize("name", WRITERS)


def label_files(root):
    paths = sorted(path for path in root.rglob("*") if path.is_file())
    return [path for path in paths if path.suffix.lower() not in IMAGE_SUFFIXES]


def assert_reads(root, splits, **settings):
    loaded = load_splits(Source(root=root, **settings))
    assert objects_in(loaded.train) == objects_written(splits["train"])
    assert objects_in(loaded.val) == objects_written(splits["val"])
    assert loaded.train.problems == loaded.val.problems == ()
    return loaded


@every_format
@pytest.mark.parametrize("seed", range(5))
def test_a_random_dataset_is_recognised_and_read_back(tmp_path, name, seed):
    WRITERS[name](tmp_path, splits := random_splits(seed))
    loaded = assert_reads(tmp_path, splits)
    assert loaded.format == name
    val = pickle.loads(pickle.dumps(loaded.val))
    for image, box, label in zip(
        val.image_of_each_object(), val.boxes.round().astype(int), val.labels, strict=True
    ):
        patch = val.images.read(image)[box[1] : box[3], box[0] : box[2]]
        assert patch.mean(axis=(0, 1)) == pytest.approx(COLOURS[val.classes.names[label]], abs=25)


@every_format
def test_files_as_windows_saves_them_read_the_same(tmp_path, name):
    WRITERS[name](tmp_path, splits := random_splits())
    for path in label_files(tmp_path):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n") + b"\r\n")
    assert_reads(tmp_path, splits)


@every_format
def test_names_may_be_in_any_script(tmp_path, name):
    def renamed(sample):
        objects = tuple(
            ("кошка 猫" if each == "car" and name != "cityscapes" else each, box)
            for each, box in sample.objects
        )
        return replace(sample, stem=f"фото.é_{sample.stem}", objects=objects)

    splits = {split: list(map(renamed, samples)) for split, samples in random_splits().items()}
    WRITERS[name](root := tmp_path / "train" / "données 1", splits)
    assert_reads(root, splits)


@every_format
def test_a_moved_dataset_reads_the_same_and_is_not_written_to(tmp_path, name):
    WRITERS[name](tmp_path / "old", splits := random_splits())
    fingerprint = load_val(Source(root=tmp_path / "old")).fingerprint()
    root = (tmp_path / "old").rename(tmp_path / "new")
    for path in list(root.rglob("*.jpg")):
        path.rename(path.with_suffix(".JPG"))
    for path in label_files(root):
        write(root / "__MACOSX" / path.relative_to(root), "junk")
        write(path.with_name(f"._{path.name}"), "junk")
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    assert assert_reads(root, splits).val.fingerprint() == fingerprint
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == before


@every_format
def test_images_may_lie_elsewhere(tmp_path, name):
    WRITERS[name](tmp_path / "labels", splits := random_splits())
    for path in list((tmp_path / "labels").rglob("*")):
        if path.suffix.lower() in IMAGE_SUFFIXES and "gtFine" not in path.name:
            target = tmp_path / "elsewhere" / path.relative_to(tmp_path / "labels")
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
    assert_reads(tmp_path / "labels", splits, images=tmp_path / "elsewhere")
    with pytest.raises(DetlabError, match=r"holds no images; set data\.images"):
        load_splits(Source(root=tmp_path / "labels", format=name))


def damaged(content, rng):
    start = rng.randrange(len(content) + 1)
    end = min(len(content), start + rng.choice([0, 1, 1, 3, 20, len(content)]))
    junk = [
        b"",
        b"-",
        b"1e999",
        b"nan",
        b"99999999999999999999",
        b"\x00",
        b"\xff",
        b'"',
        b"[",
        b"null",
        b",",
        b"\n",
        b" 7",
    ]
    return content[:start] + rng.choice(junk) + content[end:]


@every_format
@pytest.mark.filterwarnings("error")
def test_a_damaged_file_gives_our_error_or_a_sound_table(tmp_path, name):
    WRITERS[name](tmp_path, random_splits(train=2, val=2))
    rng, refused = random.Random(0), 0
    paths = label_files(tmp_path) + sorted(tmp_path.rglob("*instanceIds.png"))
    for _ in range(120):
        content = (path := rng.choice(paths)).read_bytes()
        path.write_bytes(damaged(content, rng))
        try:
            loaded = load_splits(Source(root=tmp_path, format=name))
            for table in (loaded.train, loaded.val):
                assert abs(table.boxes).max(initial=0) < float("inf")
                assert table.offsets[-1] == len(table.labels) == len(table.boxes)
                for row, image in enumerate(table.image_of_each_object() if table.masks else []):
                    table.masks.rle(row, *table.sizes[image].tolist())
        except DetlabError:
            refused += 1
        with contextlib.suppress(DetlabError):
            list(open_dataset(Source(root=tmp_path)).every_split())
        path.write_bytes(content)
    assert refused > 10


@every_format
def test_a_folder_of_something_else_says_what_it_lacks(tmp_path, name):
    with pytest.raises(DetlabError, match="holds no "):
        load_splits(Source(root=tmp_path, format=name))


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    for name in ("coco", "voc"):
        WRITERS[name](tmp_path, splits := random_splits())
    with pytest.raises(DetlabError, match="choose data=coco or data=voc"):
        load_splits(Source(root=tmp_path))
    assert_reads(tmp_path, splits, format="coco")


def test_one_unreadable_split_does_not_hide_the_others(tmp_path):
    WRITERS["coco"](tmp_path, random_splits())
    write(tmp_path / "annotations/instances_train2017.json", '{\n"images": [')
    splits = dict(open_dataset(Source(root=tmp_path)).every_split())
    assert isinstance(splits["train2017"], Problem)
    assert "instances_train2017.json, line 2" in splits["train2017"].message
    assert len(splits["val2017"]) == 4


def test_another_package_can_add_a_format(tmp_path, monkeypatch):
    entry = EntryPoint("theirs", "detlab.data.formats.coco", "detlab.formats")
    monkeypatch.setattr(registry, "entry_points", lambda **query: [entry])
    WRITERS["coco"](tmp_path, splits := random_splits())
    assert assert_reads(tmp_path, splits, format="theirs").format == "theirs"


def test_limits_on_nesting(tmp_path):
    write(tmp_path / "a/train.json", '{"info":' + "[" * 200_000)
    with pytest.raises(DetlabError, match="nested many hundreds of levels"):
        load_val(Source(root=tmp_path, format="coco"))
    shutil.rmtree(tmp_path / "a")
    tmp_path.joinpath(*"a" * 40).mkdir(parents=True)
    with pytest.raises(DetlabError, match="more than 32 folders deep"):
        load_val(Source(root=tmp_path))


@every_format
def test_the_images_of_all_splits_may_share_one_folder(tmp_path, name):
    WRITERS[name](tmp_path / "labels", splits := random_splits())
    (tmp_path / "photos").mkdir()
    for path in list((tmp_path / "labels").rglob("*")):
        if path.suffix.lower() in IMAGE_SUFFIXES and "gtFine" not in path.name:
            path.rename(tmp_path / "photos" / path.name)
    assert_reads(tmp_path / "labels", splits, images=tmp_path / "photos")
