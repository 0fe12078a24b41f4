"""`detlab export`, and its files in the commands that take them."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detlab
from detlab.inference.export import job
from detlab.runs import RunFolder
from detlab.weights.exported import ExportedDetector
from tests.in_process import command, train_arguments

DOCS = Path(__file__).parents[2] / "docs/export.md"


@pytest.fixture(scope="module")
def exported(by_heart, tmp_path_factory):
    made = {}

    def export(form="onnx", int8=False):
        if (form, int8) not in made:
            run = made[form, int8] = RunFolder(tmp_path_factory.mktemp("export"))
            words = f"weights={by_heart[0].path}", f"format={form}", f"int8={int8}"
            command("export", *words, f"hydra.run.dir={run.path}")
        return made[form, int8].read_results()

    return export


def results_of(name, folder, *words):
    command(name, *words, f"hydra.run.dir={folder}")
    return RunFolder(folder).read_results()


@pytest.mark.parametrize("form", ["onnx", "openvino"])
@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.slow
def test_an_export_checks_itself_and_scores_as_its_run(exported, by_heart, tmp_path, form, int8):
    results, original = exported(form, int8), by_heart[0].read_results()
    assert results["check"]["detections"] > 5
    assert results["check"]["found_again"] > (0.7 if int8 else 0.99)
    scores = results_of("eval", tmp_path, f"weights={results['path']}", "report=false")
    metric, tolerance = ("AP50", 0.05) if int8 else ("mAP", 0.002)
    assert scores[metric] == pytest.approx(original[metric], abs=tolerance)
    assert str(by_heart[0].path.parent).encode() not in Path(results["path"]).read_bytes()


def test_int8_weights_are_smaller(exported):
    sizes = [Path(exported("openvino", int8)["path"]).with_suffix(".bin").stat().st_size for int8 in (0, 1)]
    assert sizes[1] < sizes[0] / 2


def test_the_file_alone_predicts_with_the_runs_thresholds(exported, by_heart, tmp_path):
    run, paths = by_heart
    alone = shutil.copy(exported()["path"], tmp_path / "cells.onnx")
    for settings in ({}, {"recall": 0.5}, {"flip": True, "scales": (1, 1.5)}):
        ours, theirs = (detlab.load(weights, **settings) for weights in (alone, run.path))
        assert ours.thresholds == theirs.thresholds
        for actual, expected in zip(ours(paths), theirs(paths), strict=True):
            assert actual.names == expected.names
            np.testing.assert_allclose(actual.boxes, expected.boxes, atol=0.01)
    assert results_of("predict", tmp_path / "out", f"weights={alone}", f"source={paths[0]}")["detections"]
    assert "no dataset" in command("eval", f"weights={alone}", f"hydra.run.dir={tmp_path}/eval", status=1)


def test_the_script_in_the_docs_needs_onnx_runtime_alone(exported, by_heart, tmp_path):
    script = re.search(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    assert len(script.splitlines()) <= 10
    shutil.copy(exported()["path"], tmp_path)
    Image.open(by_heart[1][0]).convert("RGB").save(tmp_path / "photo.jpg", quality=98)
    alone = "import sys; sys.modules.update(torch=None, detlab=None)\n"
    printed = subprocess.check_output([sys.executable, "-c", alone + script], cwd=tmp_path, text=True)
    rows, expected = (
        [line.split() for line in printed.splitlines()],
        detlab.load(by_heart[0].path)(tmp_path / "photo.jpg"),
    )
    assert [row[0] for row in rows] == expected.names != []
    np.testing.assert_allclose(np.array(rows)[:, 2:].astype(float), expected.boxes, atol=0.5)


def test_an_export_that_disagrees_is_removed(exported, by_heart, tmp_path, monkeypatch):
    predict, source = ExportedDetector.predict, exported()["path"]
    monkeypatch.setattr(job, "write_export", lambda *_: Path(shutil.copy(source, tmp_path)))
    monkeypatch.setattr(
        ExportedDetector, "predict", lambda *a: [replace(each, boxes=each.boxes + 2) for each in predict(*a)]
    )
    assert "it was removed" in command(
        "export", f"weights={by_heart[0].path}", f"hydra.run.dir={tmp_path}", status=1
    )
    assert not list(tmp_path.glob("model.*"))


def test_what_an_export_cannot_do_is_said(exported, by_heart, tmp_path):
    path = Path(exported()["path"])
    assert "cannot be trained" in command(*train_arguments(tmp_path / "a", f"weights={path}"), status=1)
    assert "an export already" in command(
        "export", f"weights={path}", f"hydra.run.dir={tmp_path}/b", status=1
    )
    with pytest.raises(detlab.DetlabError, match="export again with max_dets=300"):
        detlab.load(path, max_dets=300)
    again = f"weights={by_heart[0].path}", f"hydra.run.dir={path.parent}"
    assert "would be overwritten" in command("export", *again, status=1)
    (tmp_path / "half.onnx").write_bytes(path.read_bytes()[:5000])
    with pytest.raises(detlab.DetlabError, match="is damaged"):
        detlab.load(tmp_path / "half.onnx")


@pytest.mark.parametrize("runtime", ["pytorch", "onnx", "openvino"])
def test_bench_says_what_it_measured(exported, by_heart, tmp_path, runtime):
    weights = by_heart[0].path if runtime == "pytorch" else exported(runtime)["path"]
    results, trained = results_of("bench", tmp_path, f"weights={weights}"), by_heart[0].read_results()
    assert results["timing"].items() >= {"runtime": runtime, "precision": "float32", "batch": 1}.items()
    assert results["timing"]["p95_ms"] >= results["latency_ms"] == pytest.approx(1000 / results["fps"])
    assert list(results["stages_ms"]) == ["decode", "preprocess", "network", "postprocess"]
    assert min(*results["stages_ms"].values(), results["throughput"], results["peak_memory_mb"]) > 0
    assert (results["params"], results["gflops"]) == (trained["params"], trained["gflops"])


@pytest.mark.slow
def test_compare_names_the_most_accurate_run_within_a_budget(by_heart, tmp_path, monkeypatch):
    from detlab.sweeps.compare import budget

    latencies, real = {"slow": 80, "fits": 40, "weak": 10}, budget._command
    for name, score in zip(latencies, (0.9, 0.8, 0.7), strict=True):
        run = RunFolder(shutil.copytree(by_heart[0].path, tmp_path / name))
        run.write_config(run.read_config() | {"max_dets": latencies[name]})
        run.write_results(run.read_results() | {"mAP": score})
    timing = {"timing": {"stand_in_images": False}}
    with monkeypatch.context() as patch:
        patch.setattr(
            budget, "_command", lambda _, weights, *__: timing | {"latency_ms": latencies[weights.name]}
        )
        assert "within 50 ms as pytorch: fits," in command("compare", tmp_path, "--max-latency-ms", "50")
        assert "No run is within 5 ms" in command("compare", tmp_path, "--max-latency-ms=5", status=1)
    assert "--max-latency-ms 50" in command("compare", tmp_path, "--format", "onnx", status=1)

    commands = []
    monkeypatch.setattr(budget, "_command", lambda *words: commands.append(words[0]) or real(*words))
    for _ in range(2):
        printed = command("compare", tmp_path, "--max-latency-ms", "1e6", "--format", "onnx")
        assert "slow/exports/onnx/model.onnx" in printed
    assert commands == ["export", "bench", "bench"]
