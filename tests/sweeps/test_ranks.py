"""DDP on CPU ranks, in real processes that our supervisor, torchrun or SLURM's variables set up."""

import sys
from dataclasses import replace
from itertools import product

import pytest

from detlab.data.pipeline.sampling import TrainingOrder
from detlab.data.source import Source
from detlab.data.splits import load_splits
from detlab.runs import RunFolder
from detlab.sweeps.placement import free_port
from tests import in_process
from tests.commands import TINY, detlab, finish, start
from tests.data import writers
from tests.sweeps.processes import FOUR_EPOCHS, ONE_THREAD, assert_same_run, figures

OWN_DATA = [setting for setting in TINY if "_images=" not in setting]
SLURM_JOB = {"SLURM_JOB_NODELIST": "localhost", "SLURM_JOB_NUM_NODES": 1, "SLURM_NODEID": 0}


def tiled(stem, height, width):
    """So full of objects that a detector which has learnt nothing still finds some."""
    corners = product(range(0, width, 96), range(0, height, 96), writers.CLASSES[:2])
    return writers.Sample(
        stem, height, width, tuple((name, (x, y, x + 96, y + 96)) for x, y, name in corners)
    )


def write_lopsided(root):
    """Six training images, of which rank 1 of two gets only empty ones, and five to validate, each a batch."""
    splits = writers.random_splits(train=6, val=5)
    writers.write_coco(root, splits)
    order = TrainingOrder(load_splits(Source(root=root)).train, batch_size=2, seed=0)
    second = [order.rows(step)[1] for step in range(3)]
    objects = splits["train"][0].objects
    splits["train"] = [
        replace(sample, objects=() if row in second else objects)
        for row, sample in enumerate(splits["train"])
    ]
    shapes = [(96, 384), (192, 384), (288, 384), (384, 384), (384, 96)]
    splits["val"] = [tiled(f"val_{number}", *shape) for number, shape in enumerate(shapes)]
    writers.write_coco(root, splits)
    settings = "data.size=128", "data.batch_size=2", "trainer.max_epochs=1", "model.score_threshold=0.001"
    return [*OWN_DATA, f"data.root={root}", *settings, "logger=none", "trainer.devices=2"], second


@pytest.fixture(scope="module")
def lopsided(tmp_path_factory):
    """Trained as SLURM's single task, which starts the ranks itself."""
    folder = tmp_path_factory.mktemp("lopsided")
    settings, _ = write_lopsided(folder / "data")
    task = {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 1, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}
    detlab(folder, "train", *settings, "hydra.run.dir=run", **SLURM_JOB, **task, **ONE_THREAD)
    return RunFolder(folder / "run")


def test_a_rank_that_sees_only_empty_images_does_not_hang(lopsided):
    results = lopsided.read_results()
    assert (results["status"], results["steps"]) == ("finished", 3)


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.slow
def test_a_checkpoint_scores_the_same_on_any_number_of_ranks(tmp_path, lopsided, ranks):
    settings = f"weights={lopsided.path}", f"trainer.devices={ranks}", "report=false", "hydra.run.dir=eval"
    assert detlab(tmp_path, "eval", *settings, **ONE_THREAD).count("mAP ") == 1
    scored = RunFolder(tmp_path / "eval")
    assert scored.predictions.read_bytes() == lopsided.predictions.read_bytes()
    assert scored.read_results()["mAP"] == lopsided.read_results()["mAP"] > 0


def test_one_image_is_scored_on_two_ranks(tmp_path, lopsided):
    settings = f"weights={lopsided.path}", "data.limit_val=1", "report=false"
    detlab(tmp_path, "eval", *settings, "trainer.devices=2", "hydra.run.dir=two", **ONE_THREAD)
    in_process.command("eval", *settings, f"hydra.run.dir={tmp_path / 'one'}")
    one, two = (RunFolder(tmp_path / name).read_results() for name in ("one", "two"))
    assert (two["dataset"]["val"]["images"], two["mAP"]) == (1, pytest.approx(one["mAP"]))


def test_the_error_of_another_rank_is_the_error_of_the_job(tmp_path):
    settings, second = write_lopsided(tmp_path / "data")
    image = tmp_path / f"data/train2017/train_{second[1]:04d}.jpg"
    image.write_bytes(image.read_bytes()[:700])
    output = detlab(tmp_path, "train", *settings, "hydra.run.dir=run", status=1)
    results = RunFolder(tmp_path / "run").read_results()
    assert results["status"] == "failed"
    assert image.name in results["error"]
    assert output.splitlines()[-1] == f"Error: {results['error']}"
    assert "Traceback" not in output


@pytest.mark.slow
def test_devices_and_accumulation_leave_the_steps_and_rates_alone(tmp_path, straight):
    accumulated = in_process.train(tmp_path, *FOUR_EPOCHS, "trainer.accumulate_grad_batches=2")
    rates = [figures(run, "train/lr") for run in (*straight.runs.values(), accumulated)]
    assert rates[0] == rates[1] == rates[2]
    assert len(set(rates[0])) > 10


def only_run(folder):
    (path,) = (folder / "outputs").iterdir()
    return RunFolder(path)


def test_two_torchrun_nodes_train_one_run(tmp_path, straight):
    port = free_port()

    def node(rank):
        place = "--nnodes=2", f"--node-rank={rank}", "--master-addr=127.0.0.1", f"--master-port={port}"
        torchrun = sys.executable, "-m", "torch.distributed.run", *place, "-m", "detlab"
        return start(tmp_path, "train", *FOUR_EPOCHS, "logger=none", program=torchrun, **ONE_THREAD)

    first, second = map(finish, [node(0), node(1)])
    assert "The best checkpoint has" in first
    assert "Epoch" not in second
    assert only_run(tmp_path).read_config()["trainer"]["num_nodes"] == 2
    assert_same_run(only_run(tmp_path), straight.runs[2])


def test_a_slurm_task_for_each_rank_trains_one_run(tmp_path, straight):
    job = SLURM_JOB | {"SLURM_JOB_ID": free_port(), "SLURM_NTASKS": 2} | ONE_THREAD
    tasks = [
        start(tmp_path, "train", *FOUR_EPOCHS, "logger=none", SLURM_PROCID=rank, SLURM_LOCALID=rank, **job)
        for rank in range(2)
    ]
    first, second = map(finish, tasks)
    assert "The best checkpoint has" in first
    assert second == ""
    assert_same_run(only_run(tmp_path), straight.runs[2])
