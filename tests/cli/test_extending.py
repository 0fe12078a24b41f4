"""Parts from other packages, each chosen with one word."""

import subprocess
import sys
from pathlib import Path
from shutil import copytree

import pytest

from detlab import options
from detlab.weights.checkpoint import Checkpoint
from tests.in_process import command
from tests.models.zoo import tiny

REPOSITORY = Path(__file__).parents[2]
EXAMPLE = REPOSITORY / "examples/detlab-gather"
SHORT = "data.size=64", "data.train_images=8", "data.val_images=3", "trainer.max_steps=2", "logger=none"
ENTRY_POINTS = """
[detlab.backbone]
tiny = documented:Tiny
[detlab.box_loss]
log_l1 = documented:LogL1
[detlab.model]
points = documented:point_detector
"""


@pytest.fixture(scope="module", autouse=True)
def site(tmp_path_factory):
    """The example, installed by pip, and the code of docs/extending.md as a second package."""
    folder = tmp_path_factory.mktemp("site")
    pip = sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", folder
    subprocess.run([*pip, copytree(EXAMPLE, folder / "source")], check=True, capture_output=True)
    page = (REPOSITORY / "docs/extending.md").read_text()
    (folder / "documented.py").write_text(
        "".join(part.split("```")[0] for part in page.split("```python")[1:])
    )
    (about := folder / "documented-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: documented\nVersion: 1\n")
    (about / "entry_points.txt").write_text(ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        options._entry_points.cache_clear()
        yield
    options._entry_points.cache_clear()


def test_the_example_is_short_and_listed():
    assert sum(len(path.read_text().splitlines()) for path in EXAMPLE.glob("*.*")) < 40
    assert "neck=gather" in command("list", "neck")


@pytest.mark.parametrize("model", ["retinanet", "faster_rcnn", "cornernet", "detr"])
def test_its_neck_trains_with_every_family(model, tmp_path):
    command("train", *tiny(model), "neck=gather", "neck.gain=0.5", *SHORT, f"hydra.run.dir={tmp_path}")
    neck = Checkpoint.load(tmp_path).detector().neck
    assert (type(neck).__name__, neck.gain) == ("Gather", 0.5)


def test_the_documented_backbone_loss_and_detector_train_together(tmp_path):
    command("train", "model=points", "backbone=tiny", "box_loss=log_l1", *SHORT, f"hydra.run.dir={tmp_path}")
    checkpoint = Checkpoint.load(tmp_path)
    assert [
        type(part).__name__ for part in (checkpoint.detector().backbone, checkpoint.detector().box_loss)
    ] == [*("Tiny", "LogL1")]
    assert checkpoint.choices["assigner"] == "atss"
