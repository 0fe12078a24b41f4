"""Which images `detlab eval` scores."""

import json
import shutil

import pytest

from detlab.runs import RunFolder
from tests.data import writers
from tests.in_process import command, train


def write_flat(root, count, seed=0):
    """VOC files with no list of splits."""
    writers.write_voc(root, {"train": writers.random_splits(seed, train=count)["train"]})
    shutil.rmtree(root / "ImageSets")
    return f"data.root={root}"


def images_in(run):
    return {row["image_id"] for row in json.loads(run.predictions.read_text())}


def scored(folder, *overrides):
    command("eval", *overrides, "report=false", f"hydra.run.dir={folder}")
    return RunFolder(folder)


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flat")
    root = write_flat(folder / "data", 10)
    return train(folder / "run", root, "model.score_threshold=0"), root


def test_a_dataset_that_has_moved_and_grown_is_scored_on_what_the_run_never_saw(flat, tmp_path):
    run, _ = flat
    grown = scored(tmp_path / "eval", f"weights={run.path}", write_flat(tmp_path / "data", 15))
    assert len(images_in(run)) == 2
    # The tenth image was the first dataset's empty one, and is another picture now.
    added = {f"train_{number:04d}" for number in range(9, 15)}
    assert images_in(grown) == images_in(run) | added


def test_another_dataset_with_the_same_file_names_is_scored_whole(flat, tmp_path):
    other = scored(tmp_path / "eval", f"weights={flat[0].path}", write_flat(tmp_path / "data", 6, seed=1))
    assert len(images_in(other)) == 6


def test_a_predictions_file_is_scored_whole_unless_it_is_a_runs_own(flat, tmp_path):
    run, root = flat
    everything = scored(tmp_path / "all", f"weights={run.path}", "data.val=all")
    for source, count in [(run, 2), (everything, 10)]:
        again = scored(tmp_path / str(count), f"predictions={source.predictions}", root).read_results()
        assert again["dataset"]["val"]["images"] == count
        assert again["mAP"] == pytest.approx(source.read_results()["mAP"])


def test_a_moved_dataset_keeps_the_runs_splits(tmp_path):
    splits = writers.random_splits()
    test = [writers.Sample(f"test_{n}", s.height, s.width, s.objects) for n, s in enumerate(splits["val"])]
    writers.write_voc(tmp_path / "data", splits | {"trainval": splits["train"] + splits["val"], "test": test})
    run = train(tmp_path / "run", f"data.root={tmp_path / 'data'}", "data.train=trainval")
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    again = scored(tmp_path / "eval", f"weights={run.path}", f"data.root={moved}")
    assert again.read_results()["dataset"]["val"] == run.read_results()["dataset"]["val"]
