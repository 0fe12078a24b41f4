import math

import pytest
import torch

from detlab.models.suppression import GaussianSoftNMS, HardNMS, LinearSoftNMS, NoSuppression
from detlab.structures import Detections

# The second overlaps the first by 0.8 and the fourth by 0.25; the fourth overlaps the first by 0.2. The last is the
# first again, in another class.
FOUND = Detections(
    torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 8], [50, 50, 60, 60], [0, 0, 10, 2], [0, 0, 10, 10]]),
    torch.tensor([0.9, 0.8, 0.3, 0.5, 0.1]),
    torch.tensor([1, 1, 1, 1, 0]),
)


def gaussian(*overlaps):
    return math.exp(-sum(overlap**2 for overlap in overlaps) / 0.5)


@pytest.mark.parametrize(
    ("suppression", "rows", "scores"),
    [
        (NoSuppression(), [0, 1, 3, 2, 4], [0.9, 0.8, 0.5, 0.3, 0.1]),
        (HardNMS(), [0, 3, 2, 4], [0.9, 0.5, 0.3, 0.1]),
        (LinearSoftNMS(), [0, 3, 2, 1, 4], [0.9, 0.5, 0.3, 0.8 * 0.2, 0.1]),
        (GaussianSoftNMS(), [0, 3, 2, 1, 4], [0.9, 0.5 * gaussian(0.2), 0.3, 0.8 * gaussian(0.8, 0.25), 0.1]),
    ],
)
def test_the_best_is_chosen_again_after_each_decay(suppression, rows, scores):
    kept = suppression(FOUND, 0.01, 100)
    assert kept.scores.tolist() == pytest.approx(scores)
    assert (kept.boxes.tolist(), kept.labels.tolist()) == (
        FOUND.boxes[rows].tolist(),
        FOUND.labels[rows].tolist(),
    )
    assert suppression(FOUND, 0.01, 2).scores.tolist() == pytest.approx(scores[:2])
    assert suppression(FOUND.map(lambda tensor: tensor[:0]), 0.01, 100).boxes.shape == (0, 4)


def test_a_decayed_box_goes_below_the_threshold():
    assert LinearSoftNMS()(FOUND, 0.2, 100).scores.tolist() == pytest.approx([0.9, 0.5, 0.3])
