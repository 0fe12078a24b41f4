import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask as rle

from detlab.data.source import Source
from detlab.data.splits import load_val
from detlab.data.table import Classes
from detlab.errors import DetlabError
from detlab.evaluation.predictions import read_predictions, write_predictions
from detlab.evaluation.scores import score
from tests.evaluation.cases import HEIGHT, WIDTH, oracle, random_case, table, with_masks

TRUTH = table([(0, 0, 10, 10, 60, 60), (1, 1, 10, 10, 60, 60)])
RESULT = {"image_id": 101, "category_id": 2, "bbox": [10, 20, 30, 40], "score": 0.5}


@pytest.fixture
def read(tmp_path):
    def read(content, truth=TRUTH):
        path = tmp_path / "results.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return read_predictions(path, truth)

    return read


def test_writing_and_reading_keeps_the_score(tmp_path):
    truth, predictions = with_masks(*random_case(0))
    predictions = replace(predictions, boxes=(predictions.boxes * 1.01).astype(np.float32).astype(np.float64))
    write_predictions(tmp_path / "results.json", predictions, truth)
    assert score(truth, read_predictions(tmp_path / "results.json", truth)) == score(truth, predictions)


def test_ids_are_opaque_and_come_back_as_the_user_wrote_them(tmp_path):
    ids, classes = (0, "0001", "1", 1, "a7f", 2**63), Classes(("cat", "dog", "bird"), (0, 90, 7))
    truth = table([(row, row % 3, 10, 10, 60, 60) for row in range(6)], image_ids=ids, classes=classes)
    write_predictions(tmp_path / "results.json", oracle(truth), truth)
    written = json.loads((tmp_path / "results.json").read_text())
    assert tuple(result["image_id"] for result in written) == ids
    assert [result["category_id"] for result in written] == [0, 90, 7, 0, 90, 7]
    assert written[0] == {"image_id": 0, "category_id": 0, "bbox": [10, 10, 50, 50], "score": 1}
    assert score(truth, read_predictions(tmp_path / "results.json", truth)).metrics["mAP"] == 1.0


@pytest.mark.parametrize(
    "content",
    [
        [RESULT],
        [RESULT | {"id": 0, "area": 3, "segmentation": []}],
        [{"score": "0.5", "bbox": ["10", "20.0", "30", "40"], "category_id": "2", "image_id": "101"}],
        [RESULT | {"image_id": 101.0, "category_id": "dog"}],
        b"\xef\xbb\xbf" + json.dumps([RESULT], indent=2).replace("\n", "\r\n").encode(),
    ],
)
def test_files_as_tools_write_them_read_alike(read, content):
    got = read(content)
    assert (got.images.tolist(), got.labels.tolist(), got.scores.tolist(), got.masks) == (
        [1],
        [1],
        [0.5],
        None,
    )
    assert got.boxes.tolist() == [[10, 20, 40, 60]]


def test_an_empty_list_scores_zero(read):
    assert score(TRUTH, read([])).metrics["mAP"] == 0


def test_a_width_survives_the_trip_through_corners(read):
    """10.1 + 32 - 10.1 is under 32, which would take this false positive out of the medium sizes."""
    results = [RESULT | {"bbox": [10, 10, 50, 50]}, RESULT | {"bbox": [100.2, 100.2, 32, 32], "score": 0.9}]
    assert score(TRUTH, read(results)).metrics["AP_medium"] == pytest.approx(0.25)


def test_a_mask_reads_alike_in_every_encoding_and_gives_its_box(read):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    pixels[20:60, 10:40] = 1
    counts = rle.encode(pixels)["counts"]
    runs = np.diff([0, *np.flatnonzero(np.diff(pixels.ravel("F"))) + 1, pixels.size]).tolist()
    forms = [{"size": [HEIGHT, WIDTH], "counts": form} for form in (counts.decode(), runs)]
    forms.append([[10, 20, 40, 20, 40, 60, 10, 60]])
    got = read([{"image_id": 100, "category_id": 1, "score": 1, "segmentation": form} for form in forms])
    assert [got.masks[row] for row in range(3)] == [counts] * 3
    assert got.boxes.tolist() == [[10, 20, 40, 60]] * 3
    got = read([RESULT | {"segmentation": form} for form in (forms[0], [])])
    assert got.masks[1] == rle.encode(pixels * 0)["counts"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([RESULT | {"image_id": 7}], "image_id 7 is not in this split, which has 100, 101"),
        ([RESULT | {"image_id": "0101"}], "image_id '0101' is not in"),
        ([RESULT | {"category_id": 0}], "category_id 0 is not in this split, which has 1, 2, 3"),
        ([RESULT, RESULT | {"bbox": [1, 2, 3]}], "detection 2 needs a bbox"),
        ([RESULT | {"score": "nan"}], "detection 1 has a number that is not finite"),
        ([{"image_id": 100, "category_id": 1, "bbox": [1, 2, 3, 4]}], "score"),
        ([RESULT | {"segmentation": {"size": [5, 5], "counts": [25]}}], r"size is \[5, 5\]"),
        (
            [RESULT | {"segmentation": {"size": [HEIGHT, WIDTH], "counts": [10**6]}}],
            "detection 1 is not valid",
        ),
        ([RESULT | {"segmentation": [[1, 1, 9, 1, 9, 9]]}, RESULT], "detection 2 has no mask"),
        ([RESULT | {"segmentation": {"size": [HEIGHT, WIDTH], "counts": "abc"}}], "detection 1 is not valid"),
        ({"images": [], "annotations": []}, "results.json"),
        (b'[{"image_id": 100, ', "results.json"),
        (b'[{"extra": ' + b"[" * 100_000, "results.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_cause(read, content, message):
    with pytest.raises(DetlabError, match=message):
        read(content)


def test_unknown_ids_are_left_out_on_request_and_counted(read, tmp_path, caplog):
    with pytest.raises(DetlabError, match="ignore_unknown=true"):
        read([RESULT | {"image_id": 7}, RESULT, RESULT | {"category_id": "fish"}])
    got = read_predictions(tmp_path / "results.json", TRUTH, ignore_unknown=True)
    assert (got.images.tolist(), got.boxes.tolist()) == ([1], [[10, 20, 40, 60]])
    assert "2 of 3 detections are left out" in caplog.text
    with pytest.raises(DetlabError, match="image_id 7"):  # with nothing left, it is the wrong data
        read_predictions(tmp_path / "results.json", replace(TRUTH, image_ids=(0, 1)), ignore_unknown=True)


@pytest.mark.parametrize(
    ("kind", "metric", "published"), [("bbox", "mAP", 0.504581), ("segm", "mask/mAP", 0.319545)]
)
def test_cocoapis_sample_results_get_their_published_scores(real_data, kind, metric, published):
    folder = real_data / "coco_eval"
    truth = load_val(Source(format="coco", annotations=folder / "instances_val2014_100.json"))
    predictions = read_predictions(folder / f"instances_val2014_fake{kind}100_results.json", truth)
    assert score(truth, predictions).metrics[metric] == pytest.approx(published, abs=5e-7)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DetlabError, match=r"nowhere\.json"):
        read_predictions(tmp_path / "nowhere.json", TRUTH)
