"""`detlab compare` as it is typed."""

import json
import sys

import pytest

from tests import commands
from tests.sweeps.compare.fabricated import write_run, write_scored_run


@pytest.fixture
def compare(tmp_path):
    write_run(tmp_path / "sweep" / "0", 0.5, 30, settings={"neck": "fpn"})
    write_run(tmp_path / "sweep" / "1", 0.4, 45, settings={"neck": "none"}, per_class={"a, b": 0.25})
    return lambda *arguments, **options: commands.detlab(tmp_path, "compare", *arguments, **options)


def test_it_prints_a_table_and_writes_into_the_first_folder(compare, tmp_path):
    write_run(tmp_path / "lr=1" / "0", status="failed", error="RuntimeError: \x1b[31mboom")
    lines = [" ".join(line.split()) for line in compare("sweep", "lr=1", "absent").splitlines()]
    assert lines[:6] == [
        "Not compared: lr=1/0 (failed). RuntimeError: [31mboom",
        "Not compared: absent (empty). There is no such folder.",
        "",
        "# neck n mAP AP50 FPS params (M) GFLOPs",
        "1* fpn 1 0.500 0.750 30.0 12.00 8.50",
        "2* none 1 0.400 0.600 45.0 12.00 8.50",
    ]
    assert lines[-3:] == [
        "Most accurate: #1 fpn, mAP 0.500 at 30.0 FPS, in sweep/0",
        "Fastest: #2 neck=none, mAP 0.400 at 45.0 FPS, in sweep/1",
        "In sweep: report.html, report.csv, results.json.",
    ]
    results = json.loads((tmp_path / "sweep" / "results.json").read_bytes())
    assert [(row["settings"], row["mean"]["mAP"]) for row in results["rows"]] == [
        ({"neck": "fpn"}, 0.5),
        ({"neck": "none"}, 0.4),
    ]
    assert [entry["name"] for entry in results["left_out"]] == ["lr=1/0", "absent"]


def test_columns_export_to_the_terminal_and_a_file(compare, tmp_path):
    output = compare(
        "sweep", "columns=[fps, 'AP/a, b']", "format=markdown", "metric=fps", "hydra.run.dir=paper"
    )
    table = (tmp_path / "paper" / "report.md").read_text(encoding="utf-8")
    assert output.startswith(table)
    assert table.splitlines()[::2] == ["| neck | n | FPS | AP/a, b |", "| none | 1 | 45.0 | 0.250 |"]
    assert not (tmp_path / "sweep" / "report.html").exists()


def test_it_replaces_its_own_files_and_nothing_else(compare, tmp_path):
    run = tmp_path / "sweep" / "0"
    (run / "report.html").write_text("An evaluation's report")
    before = {path: path.read_bytes() for path in run.iterdir()}
    for metric in "mAP", "AP50":
        assert compare(run, f"metric={metric}").endswith(
            ": compare-report.html, report.csv, compare-results.json.\n"
        )
    assert json.loads((run / "compare-results.json").read_bytes())["metric"] == "AP50"

    (run / "report.csv").write_text("With my notes")
    before[run / "report.csv"] = b"With my notes"
    assert "compare-report.csv" in compare(run)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "There is nothing to compare"),
        (["home"], "There is no finished run to compare"),
        (["sweep", "metrc=AP50"], "did you mean 'metric'?"),
        (["sweep", "--wand"], "did you mean '--wandb'?"),
        (["sweep", "format=tex"], "did you mean 'latex'?"),
        (["sweep", "hydra.run.dir=sweep/0/config.yaml"], "Cannot write to"),
    ],
)
def test_a_mistake_gets_one_sentence(compare, arguments, message):
    last = compare(*arguments, status=1, PYTHONUNBUFFERED=1).splitlines()[-1]
    assert last.startswith("Error: ")
    assert message in last


def test_it_imports_neither_torch_nor_wandb(tmp_path):
    for neck in "fpn", "none":
        write_scored_run(tmp_path / neck, 0.05, settings={"neck": neck})
    traced = sys.executable, "-X", "importtime", "-m", "detlab"
    imported = {
        line.rpartition("|")[2].strip()
        for line in commands.detlab(tmp_path, "compare", ".", program=traced).splitlines()
    }
    assert "numpy" in imported
    assert not imported & {"torch", "wandb", "hydra", "matplotlib"}
