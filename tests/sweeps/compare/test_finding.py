import json

import pytest
from filelock import FileLock

from detlab.runs import RunFolder
from detlab.sweeps.compare.finding import find_runs
from tests.sweeps.compare.fabricated import write_run


def found(*folders):
    runs, left_out = find_runs(folders)
    return [run.name for run in runs], {entry.name: entry.status for entry in left_out}


def test_a_run_a_sweep_and_a_folder_of_sweeps(tmp_path):
    for name in "a/10", "a/2", "b/0", "single":
        write_run(tmp_path / name)
    RunFolder(tmp_path / "a").write_results({"status": "failed", "command": "train", "jobs": []})
    assert found(tmp_path) == (["a/2", "a/10", "b/0", "single"], {})
    assert found(tmp_path / "a") == (["2", "10"], {})
    assert found(tmp_path / "single") == (["single"], {})
    assert found(tmp_path / "b", tmp_path / "single") == (["b/0", "single"], {})


def test_a_run_reached_twice_counts_once(tmp_path):
    write_run(tmp_path / "sweep" / "0")
    (tmp_path / "sweep" / "best").symlink_to("0")
    (tmp_path / "sweep" / "loop").symlink_to(".")
    assert found(tmp_path / "sweep", tmp_path / "sweep" / "0", tmp_path / "sweep") == (["0"], {})


def test_every_run_without_a_result_is_named_and_the_rest_are_read(tmp_path):
    write_run(tmp_path / "good")
    for status in "failed", "interrupted", "skipped", "running":
        write_run(tmp_path / status, status=status, error=f"Why it {status}.")
    write_run(tmp_path / "dead", status="running")
    write_run(tmp_path / "queued").results.unlink()
    write_run(tmp_path / "no config").config.write_text("model: [")
    write_run(tmp_path / "odd", per_class=[1, 2])
    write_run(tmp_path / "newer", format_version=99)
    half = write_run(tmp_path / "half").results
    half.write_bytes(half.read_bytes()[:90])
    write_run(tmp_path / "list").results.write_text("[]")
    write_run(tmp_path / "unlabelled").write_results({"status": "finished", "command": "eval"})
    (tmp_path / "nothing").mkdir()

    with FileLock(RunFolder(tmp_path / "running").lock):
        names, statuses = found(tmp_path, tmp_path / "nothing", tmp_path / "typo")
    assert names == ["good"]
    assert statuses == {
        **{status: status for status in ("failed", "interrupted", "skipped", "running")},
        **dict.fromkeys(["half", "list", "no config", "odd"], "damaged"),
        **{"dead": "killed", "queued": "not started", "newer": "unreadable", "unlabelled": "unscored"},
        **{"nothing": "empty", "typo": "empty"},
    }
    assert find_runs([tmp_path / "failed"])[1][0].reason == "Why it failed."


def test_the_output_of_other_commands_and_programs_is_passed_over(tmp_path):
    write_run(tmp_path / "other" / "run")
    (tmp_path / "other" / "results.json").write_text('[{"image_id": 1}]')
    (tmp_path / "other" / "config.yaml").write_text("- 1")
    RunFolder(tmp_path / "check").write_results({"status": "finished", "command": "check"})
    assert found(tmp_path) == (["other/run"], {})


@pytest.mark.parametrize("value", [float("nan"), None, "fast", True])
def test_what_is_no_number_is_no_figure(tmp_path, value):
    run = write_run(tmp_path)
    run.results.write_text(json.dumps(run.read_results() | {"fps": value}))
    [read], _ = find_runs([tmp_path])
    assert read.figures == {"mAP": 0.5, "AP50": 0.75, "params": 12e6, "gflops": 8.5, "AP/cat": 0.5}
