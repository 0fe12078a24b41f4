import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detlab.data.table import Packed
from detlab.errors import DetlabError
from detlab.evaluation.predictions import to_xywh, write_predictions
from detlab.evaluation.scores import metric_names, score, warn_if_crowded
from tests.evaluation.cases import HEIGHT, WIDTH, ListedMasks, found, oracle, random_case, table, with_masks

BOX, ELSEWHERE = (10, 10, 60, 60), (100, 100, 150, 150)
TWELVE = "mAP AP50 AP75 AP_small AP_medium AP_large AR1 AR10 AR100 AR_small AR_medium AR_large".split()  # noqa: SIM905
both_backends = pytest.mark.parametrize("backend", ["hotcoco", "pycocotools"])


def pycocotools_script(truth, results, kind):
    """The twelve figures as pycocotools' own summary gives them."""
    images, boxes = truth.image_of_each_object(), to_xywh(truth.boxes).tolist()
    labelled = COCO()
    labelled.dataset = {
        "images": [{"id": image, "height": HEIGHT, "width": WIDTH} for image in truth.image_ids],
        "categories": [{"id": category} for category in truth.classes.ids],
        "annotations": [
            {
                "id": row + 1,
                "image_id": truth.image_ids[images[row]],
                "category_id": truth.classes.ids[truth.labels[row]],
                "bbox": box,
                "area": truth.areas[row],
                "iscrowd": int(truth.crowd[row]),
                "segmentation": {"size": [HEIGHT, WIDTH], "counts": truth.masks.counts[row]},
            }
            for row, box in enumerate(boxes)
        ],
    }
    labelled.createIndex()
    evaluator = COCOeval(labelled, labelled.loadRes(results), kind)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return {name: value for name, value in zip(TWELVE, evaluator.stats, strict=True) if value >= 0}


@both_backends
@pytest.mark.parametrize("seed", range(8))
def test_random_cases_agree_with_a_pycocotools_script(seed, backend, tmp_path):
    truth, predictions = with_masks(*random_case(seed))
    write_predictions(tmp_path / "results.json", predictions, truth)
    results = json.loads((tmp_path / "results.json").read_text())
    without_boxes = [{key: value for key, value in result.items() if key != "bbox"} for result in results]
    expected = pycocotools_script(truth, results, "bbox")
    expected |= {f"mask/{k}": v for k, v in pycocotools_script(truth, without_boxes, "segm").items()}
    assert 0.02 < expected["mAP"] < 0.9
    assert score(truth, predictions, backend=backend).metrics == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("max_dets", [1, 3, 10, 300])
def test_backends_agree_at_other_caps_and_on_difficult_objects(max_dets):
    truth, predictions = random_case(max_dets, difficult=0.2)
    ours, theirs = (
        score(truth, predictions, max_dets=max_dets, backend=b) for b in ("hotcoco", "pycocotools")
    )
    assert f"AR{max_dets}" in ours.metrics
    assert ours.metrics == pytest.approx(theirs.metrics, abs=1e-9)
    assert ours.per_class == pytest.approx(theirs.per_class, abs=1e-9)


@both_backends
def test_a_false_positive_on_an_empty_image_counts_for_boxes_and_masks(backend):
    truth, predictions = with_masks(
        table([(0, 0, *BOX)], images=2), found([(1, 0, *BOX, 0.9), (0, 0, *BOX, 0.5)])
    )
    metrics = score(truth, predictions, backend=backend).metrics
    assert (metrics["mAP"], metrics["mask/mAP"]) == pytest.approx((0.5, 0.5))


@both_backends
def test_no_detections_score_zero(backend):
    truth, predictions = with_masks(table([(0, 0, *BOX)]), found([]))
    metrics = score(truth, predictions, backend=backend).metrics
    assert (metrics["mAP"], metrics["mask/mAP"], metrics["AR100"]) == (0, 0, 0)


@both_backends
def test_no_objects_define_nothing(backend):
    scores = score(table([]), found([(0, 0, *BOX, 0.9)]), backend=backend)
    assert (scores.metrics, scores.per_class) == ({}, {})


def test_a_dense_scene_warns_at_the_default_cap_and_is_perfect_at_a_higher_one(caplog):
    truth = table([(0, 0, 20 * x, 20 * y, 20 * x + 15, 20 * y + 15) for x in range(15) for y in range(10)])
    assert score(truth, oracle(truth)).metrics["mAP"] == pytest.approx(67 / 101)
    assert score(truth, oracle(truth), max_dets=300).metrics["mAP"] == 1.0
    warn_if_crowded(truth, 150)
    assert not caplog.text
    warn_if_crowded(truth, 100)
    assert "max_dets=150" in caplog.text


@both_backends
def test_the_first_object_of_the_first_image_can_be_found(backend):
    truth = table([(0, 0, *BOX)], image_ids=(0,))
    assert score(truth, oracle(truth), backend=backend).metrics["mAP"] == 1.0


def test_undefined_figures_are_absent():
    truth = table([(0, 1, 0, 0, 200, 200)])
    scores = score(truth, found([(0, 1, 0, 0, 200, 200, 0.5), (0, 0, *BOX, 0.9)]))
    assert scores.metrics == dict.fromkeys(
        ["mAP", "AP50", "AP75", "AP_large", "AR1", "AR10", "AR100", "AR_large"], 1
    )
    assert metric_names(truth, 100) == list(scores.metrics)
    assert scores.pr_curves == {"dog": [1.0] * 101}
    assert json.loads(json.dumps(scores.as_dict())) == scores.metrics | {
        "per_class": {"dog": 1},
        "per_class_AP50": {"dog": 1},
        "per_class_objects": {"cat": 0, "dog": 1, "bird": 0},
        "max_dets": 100,
    }


@both_backends
def test_a_difficult_object_is_neither_a_miss_nor_a_false_positive_nor_a_crowd(backend):
    truth = table([(0, 0, *BOX), (0, 0, *ELSEWHERE)], difficult=[1])
    hit, on_it, inside_it = (0, 0, *BOX, 0.5), (0, 0, *ELSEWHERE, 0.9), (0, 0, 100, 100, 110, 110, 0.9)
    values = [
        score(truth, found(rows), backend=backend).metrics["mAP"]
        for rows in ([hit], [hit, on_it], [hit, inside_it])
    ]
    assert values == pytest.approx([1, 1, 0.5])


def test_an_object_without_a_mask_is_left_out_of_mask_figures():
    truth = table([(0, 0, *BOX), (0, 0, *ELSEWHERE)])
    truth, predictions = with_masks(truth, found([(0, 0, *BOX, 0.9)]))
    metrics = score(replace(truth, masks=ListedMasks([truth.masks.counts[0], None])), predictions).metrics
    assert (metrics["mAP"], metrics["mask/mAP"]) == pytest.approx((51 / 101, 1))


def test_mask_figures_need_masks_on_both_sides():
    truth, predictions = random_case(0)
    masked_truth, masked = with_masks(truth, predictions)
    assert "mask/mAP" not in score(truth, masked).metrics | score(masked_truth, predictions).metrics
    assert "mask/mAP" in metric_names(masked_truth, 100)
    assert score(masked_truth, replace(found([]), masks=Packed.of([]))).metrics["mask/mAP"] == 0


@both_backends
@pytest.mark.parametrize(
    "broken",
    [(10, 10, 10, 15), (10, 10, 6, 15), (np.nan, 10, 20, 20), (0, 0, np.inf, 5), (900, 900, 950, 950)],
)
@pytest.mark.filterwarnings("error")
def test_a_broken_true_box_is_a_miss(broken, backend):
    truth = table([(0, 0, *BOX), (0, 0, *broken)])
    assert score(truth, found([(0, 0, *BOX, 0.9)]), backend=backend).metrics["mAP"] == pytest.approx(51 / 101)


def test_a_diverged_model_and_a_damaged_mask_are_refused():
    truth, predictions = with_masks(table([(0, 0, *BOX)]), found([(0, 0, *BOX, 0.9)]))
    with pytest.raises(DetlabError, match="diverged"):
        score(truth, found([(0, 0, *BOX, np.nan)]))
    with pytest.raises(DetlabError, match="mask is damaged"):
        score(replace(truth, masks=ListedMasks([b"abc"])), predictions)


def test_an_unknown_backend_is_refused():
    with pytest.raises(DetlabError, match="did you mean 'pycocotools'"):
        score(*random_case(0), backend="pycoco")


def test_scoring_prints_nothing_and_loads_no_torch(request):
    script = """
import sys
from detlab.evaluation.scores import score
from tests.evaluation.cases import random_case, with_masks
for backend in "hotcoco", "pycocotools":
    score(*with_masks(*random_case(0, difficult=0.2)), max_dets=7, backend=backend)
assert "torch" not in sys.modules
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=request.config.rootpath)
    assert (run.returncode, run.stdout, run.stderr) == (0, b"", b"")
