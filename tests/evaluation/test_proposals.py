import json
from dataclasses import replace

import numpy as np
import pytest

from detlab.errors import DetlabError
from detlab.evaluation.predictions import read_predictions
from detlab.evaluation.proposals import proposal_recall
from detlab.evaluation.scores import score
from tests.evaluation.cases import random_case, table


def test_recall_grows_with_the_number_of_boxes_in_a_file_without_classes(tmp_path):
    truth = table([(0, 1, 0, 0, 50, 50), (0, 2, 100, 100, 200, 200)])
    boxes = [[0, 0, 50, 50]] * 10 + [[100, 100, 100, 72]]
    path = tmp_path / "proposals.json"
    path.write_text(json.dumps([{"image_id": 100, "bbox": box, "score": -n} for n, box in enumerate(boxes)]))
    assert proposal_recall(truth, read_predictions(path, truth, proposals=True)) == {
        "proposals/AR1": 0.5,
        "proposals/AR10": 0.5,
        "proposals/AR100": 0.75,
        "proposals/recall50_at_1": 0.5,
        "proposals/recall50_at_10": 0.5,
        "proposals/recall50_at_100": 1.0,
    }
    with pytest.raises(DetlabError, match="detection 1 has no category_id"):
        read_predictions(path, truth)


@pytest.mark.parametrize("seed", range(3))
def test_average_recall_is_that_of_pycocotools_with_one_class(seed):
    truth, predictions = random_case(seed)
    ours = score(truth, predictions, proposals=True).metrics
    alike = (replace(side, labels=np.zeros_like(side.labels)) for side in (truth, predictions))
    theirs = score(*alike, backend="pycocotools").metrics
    for name in "AR1", "AR10", "AR100":
        assert ours[f"proposals/{name}"] == pytest.approx(theirs[name], abs=1e-9)
