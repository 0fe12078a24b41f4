"""A hierarchy file and images without boxes, from the command line to the checkpoint."""

from PIL import Image

from detlab.runs import RunFolder
from detlab.weights.checkpoint import Checkpoint
from tests.data import writers
from tests.in_process import command
from tests.models.yolo.cases import NARROW

TINY = (*NARROW, "data.size=64", "logger=none", "trainer.accelerator=cpu")


def test_a_joint_run_outlives_its_hierarchy_file(tmp_path):
    writers.write_coco(tmp_path / "boxed", writers.random_splits())
    (tmp_path / "labelled/newcomer").mkdir(parents=True)
    Image.new("RGB", (50, 40), "teal").save(tmp_path / "labelled/newcomer/0.png")
    hierarchy = tmp_path / "tree.yaml"
    hierarchy.write_text(f"known: {list(writers.CLASSES)}\nnewcomer:\n")
    run = RunFolder(tmp_path / "run")
    command(
        *("train", *TINY, f"hydra.run.dir={run.path}"),
        *("model=yolo9000", f"loss.hierarchy={hierarchy}", "trainer.max_steps=2"),
        *(f"data.root={tmp_path / 'boxed'}", f"data.labelled_images={tmp_path / 'labelled'}"),
    )
    hierarchy.unlink()
    command("train", f"resume={run.path}", "trainer.max_steps=3")

    checkpoint = Checkpoint.load(run.last)
    classes = len(checkpoint.class_names)
    assert (checkpoint.step, checkpoint.class_names[-1]) == (3, "newcomer")
    assert checkpoint.architecture["loss"]["hierarchy"] == [classes] * (classes - 1) + [-1, -1]
    assert checkpoint.detector().head.columns == 5 + classes + 1


def test_other_models_refuse_images_without_boxes_before_reading_data(tmp_path):
    missing = (f"data.root={tmp_path / 'none'}", f"data.labelled_images={tmp_path / 'none'}")
    output = command("train", *TINY, f"hydra.run.dir={tmp_path / 'run'}", "model=yolov2", *missing, status=1)
    assert "choose model=yolo9000" in " ".join(output.split())
