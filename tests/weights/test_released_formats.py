"""Run folders of each released format version open whole. Those under released/ are never edited."""

import json
import shutil
from pathlib import Path

import pytest

from detlab import runs
from detlab.runs import RunFolder
from detlab.weights import checkpoint
from tests.in_process import command

RELEASED = Path(__file__).parent / "released"
VERSIONS = range(1, max(checkpoint.FORMAT_VERSION, runs.FORMAT_VERSION) + 1)


@pytest.fixture(params=[f"v{version}/{family}" for version in VERSIONS for family in ("dense", "region")])
def run(request, tmp_path):
    return RunFolder(shutil.copytree(RELEASED / request.param, tmp_path / "run"))


def test_its_weights_find_what_they_found(run, tmp_path):
    command("eval", f"weights={run.path}", "report=false", f"hydra.run.dir={tmp_path / 'eval'}")
    stored, again = (
        sorted(row["score"] for row in json.loads(folder.predictions.read_text()))
        for folder in (run, RunFolder(tmp_path / "eval"))
    )
    assert len(stored) > 10
    assert again == pytest.approx(stored, rel=1e-3)


def test_it_resumes(run):
    steps = run.read_results()["steps"]
    command("train", f"resume={run.path}", f"trainer.max_steps={steps + 2}")
    assert (run.read_results()["status"], run.read_results()["steps"]) == ("finished", steps + 2)


def test_it_is_compared(run):
    assert f"{run.read_results()['mAP']:.3f}" in command("compare", run.path)
