import json
import multiprocessing
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from detlab.data.folders import DatasetFiles
from detlab.data.formats.assembly import Assembly, Columns
from detlab.data.source import Source
from detlab.data.splits import load_splits, load_val
from detlab.data.table import Classes
from detlab.errors import DetlabError
from tests.data.readback import objects_in, objects_written
from tests.data.writers import Sample, coco_content, random_splits, write, write_coco, write_voc


def with_only(samples, *names):
    return [replace(each, objects=tuple(o for o in each.objects if o[0] in names)) for each in samples]


def write_val(root, samples, ids):
    write(root / "annotations/instances_val2017.json", json.dumps(coco_content(samples, ids)))


@pytest.fixture
def coco(tmp_path):
    write_coco(tmp_path, random_splits())
    return tmp_path


@pytest.fixture
def unsplit(tmp_path):
    samples = random_splits(train=40)["train"]
    samples += [Sample(f"rare_{n}", 50, 50, (("owl", (5, 5, 20, 20)),)) for n in range(5)]
    samples.append(Sample("only", 50, 50, (("dodo", (5, 5, 20, 20)),)))
    write_voc(tmp_path, {"default": samples})
    shutil.rmtree(tmp_path / "ImageSets")
    return tmp_path


@pytest.mark.parametrize("ids", [{"bicycle": 0, "car": 1, "person": 2, "unused": 3}, {"bicycle": 0}])
def test_val_joins_by_name_and_keeps_its_own_ids(coco, ids):
    write_val(coco, samples := with_only(random_splits()["val"], *ids), ids)
    loaded = load_splits(Source(root=coco))
    for val in (loaded.val, load_val(Source(root=coco), loaded.train.classes)):
        assert val.classes.names == loaded.train.classes.names == ("person", "car", "bicycle")
        assert objects_in(val) == objects_written(samples)
        assert val.classes.ids == ((2, 1, 0) if len(ids) > 1 else ("person", 7, 0))


def test_a_class_that_training_never_saw_is_named(coco):
    write_val(coco, [Sample("val_0000", 50, 50, (("bird", (1, 1, 9, 9)),))], {"bird": 0})
    with pytest.raises(DetlabError, match="class 'bird', which training never saw"):
        load_splits(Source(root=coco))
    with pytest.raises(DetlabError, match="class 'bird', which the model never saw"):
        load_val(Source(root=coco), Classes(("cat",), (1,)))


def test_some_of_the_classes_with_all_the_images(coco):
    loaded = load_splits(Source(root=coco, classes=["bicycle", "person"]))
    assert loaded.train.classes == Classes(("bicycle", "person"), (14, 0))
    assert objects_in(loaded.val) == objects_written(with_only(random_splits()["val"], "bicycle", "person"))
    whole = load_val(Source(root=coco))
    masks = [whole.masks.rle(row, 99, 99) for row in np.flatnonzero(whole.labels != 1)]
    assert [loaded.val.masks.rle(row, 99, 99) for row in range(len(masks))] == masks


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": ["persn"]}, "did you mean 'person'"),
        ({"val": "val217"}, "no split 'val217' for data.val; did you mean 'val2017'"),
        ({"origin": 0}, "'data.origin' is not a setting of data=coco"),
        ({"limit_trian": 3}, "did you mean 'data.limit_train'"),
        ({"format": "cocoo"}, "did you mean 'coco'"),
        ({"root": "nowhere"}, "data.root=nowhere does not exist"),
        ({"root": None}, "data.root has no value"),
    ],
)
def test_a_wrong_setting_is_one_sentence(coco, settings, message):
    with pytest.raises(DetlabError, match=message):
        load_splits(Source.parse({"root": coco} | settings, "data"))


def test_no_usable_boxes_is_an_error(tmp_path):
    outside = Sample("a", 50, 50, (("car", (60, 60, 70, 70)), ("car", (9, 9, 9, 20))))
    write_coco(tmp_path, random_splits() | {"train": [outside]})
    with pytest.raises(DetlabError, match="no usable boxes"):
        load_splits(Source(root=tmp_path))


def test_limits_take_seeded_nested_subsets(unsplit):
    def ids(limit, seed=0):
        loaded = load_splits(Source(root=unsplit, limit_train=limit, limit_val=3, split_seed=seed))
        assert (len(loaded.train), len(loaded.val)) == (limit, 3)
        return set(loaded.train.image_ids)

    assert ids(5) == ids(5) != ids(5, seed=1)
    assert ids(5) < ids(10)


@pytest.mark.parametrize("seed", range(5))
def test_a_split_is_made_stratified_and_repeatably(unsplit, seed, caplog):
    caplog.set_level("INFO")
    source = Source(root=unsplit, split_seed=seed)
    loaded = load_splits(source)
    assert "9 of its 46 images are held out" in caplog.text
    assert len({*loaded.train.image_ids, *loaded.val.image_ids}) == len(loaded.train) + len(loaded.val) == 46
    counts = dict(zip(loaded.val.classes.names, np.bincount(loaded.val.labels), strict=True))
    assert (counts["owl"], counts["dodo"]) == (1, 0)
    assert load_val(source, loaded.train.classes).fingerprint() == loaded.val.fingerprint()
    assert load_val(source.model_copy(update={"classes": ("owl",)})).image_ids == loaded.val.image_ids
    assert len(load_val(Source(root=unsplit, val="all"))) == 46


@pytest.mark.parametrize("seed", range(5))
def test_copies_of_an_image_stay_on_one_side(tmp_path, seed):
    originals = random_splits(train=10)["train"]
    stems = ["{}", "{}_copy", "{}_jpg.rf.aa", "{}_jpg.rf.bb"]
    write_voc(
        tmp_path, {"train": [replace(s, stem=stem.format(s.stem)) for s in originals for stem in stems]}
    )
    for sample in originals:
        for stem in stems[1:3]:
            shutil.copy(
                tmp_path / f"JPEGImages/{sample.stem}.jpg",
                tmp_path / f"JPEGImages/{stem.format(sample.stem)}.jpg",
            )
    val = load_val(Source(root=tmp_path, split_seed=seed))
    assert len(val) == 4 * len({stem[:10] for stem in val.image_ids}) > 0


def test_a_dataset_with_only_a_val_split(tmp_path):
    write_coco(tmp_path, {"val": random_splits(val=10)["val"]})
    assert len(load_val(Source(root=tmp_path))) == 10
    with pytest.raises(DetlabError, match=r"set data\.train=val2017"):
        load_splits(Source(root=tmp_path))
    assert len(load_splits(Source(root=tmp_path, train="val")).train) == 8


def test_validation_images_are_trained_on_only_when_asked(tmp_path):
    splits = random_splits()
    write_voc(tmp_path, splits | {"trainval": splits["train"] + splits["val"]})
    assert len(load_splits(Source(root=tmp_path, train="trainval")).train) == 6
    assert len(load_splits(Source(root=tmp_path, train="all")).train) == 6
    assert len(load_splits(Source(root=tmp_path, train="all", val="all")).train) == 10


def test_skipping_unreadable_images_is_opt_in_counted_and_for_training_only(coco, caplog):
    (coco / "train2017/train_0001.jpg").unlink()
    (coco / "train2017/train_0002.jpg").write_bytes((coco / "train2017/train_0002.jpg").read_bytes()[:700])
    with pytest.raises(DetlabError, match=r"train_0001\.jpg is missing"):
        load_splits(Source(root=coco))
    assert load_splits(Source(root=coco, skip_unreadable=True)).train.image_ids == (0, 3, 4, 5)
    assert "Skipping 2 " in caplog.text
    (coco / "val2017/val_0001.jpg").unlink()
    with pytest.raises(DetlabError, match=r"val_0001\.jpg is missing"):
        load_splits(Source(root=coco, skip_unreadable=True))


def private_megabytes():
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1024


def read_a_share(table, worker, growth):
    before = private_megabytes()
    for image in range(worker, len(table), 4):
        rows = table.objects_of(image)
        table.images.name(image), table.boxes[rows].copy(), table.labels[rows].copy()
    growth.put(private_megabytes() - before)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_do_not_copy_the_table(tmp_path):
    images, boxes = 125_000, 1_000_000
    objects = Columns(np.arange(boxes) // 8, np.ones((boxes, 4)), np.zeros(boxes))
    paths = [f"{tmp_path}/{n}.jpg" for n in range(images)]
    assembly = Assembly(DatasetFiles(Source(root=tmp_path)))
    table = assembly.table(Classes(("a",), (1,)), range(images), paths, np.ones((images, 2)), objects)
    context = multiprocessing.get_context("fork")
    growth = context.Queue()
    workers = [context.Process(target=read_a_share, args=(table, worker, growth)) for worker in range(4)]
    for worker in workers:
        worker.start()
    assert max(growth.get(timeout=60) for _ in workers) < 4  # the paths alone, as strings, take 15
    for worker in workers:
        worker.join()


def test_label_files_that_may_be_versions_of_each_other_need_a_choice(tmp_path):
    samples = random_splits(train=10)["train"]
    write_coco(tmp_path, {"monday": samples[:5], "tuesday": samples[5:]})
    with pytest.raises(DetlabError, match=r"monday2017, tuesday2017 could each be data\.train"):
        load_splits(Source(root=tmp_path))
    loaded = load_splits(Source(root=tmp_path, train="monday2017+tuesday2017"))
    assert objects_in(loaded.train) | objects_in(loaded.val) == objects_written(samples)
