import math

import pytest
import torch

from detlab.models.dense.assigners.peak import gaussian_radius
from detlab.models.parts import build_detector
from tests.helpers import composed, make_batch


@pytest.fixture(scope="module")
def detector():
    return build_detector(composed("model=centernet"), 2).eval()


def test_512_pixels_give_128_cells_that_start_at_cornernets_bias_in_the_recipe():
    batch = make_batch([(512, 512)], [[]]).to("meta")
    assert build_detector(composed("model=centernet"), 2).to("meta")(batch).grid.layouts == ((128, 128, 1),)
    detector = build_detector(composed("experiment=centernet_coco"), 2)
    assert detector.head.heat[-1].bias.tolist() == pytest.approx([-2.19] * 2, abs=0.01)


def test_the_radius_is_cornernets_faulty_one():
    # (-2 * 0.7 * 20 + sqrt(28^2 + 4 * 2.8 * 30)) / 2, where the true root would divide by 5.6
    assert gaussian_radius(torch.tensor(10.0), torch.tensor(10.0), 0.7).item() == pytest.approx(
        2.7332, abs=1e-4
    )


def test_the_heat_and_the_losses_of_one_object(detector):
    batch = make_batch([(64, 64)], [[(13, 10, 53, 50, 1)]])  # 10 cells wide, centred at cell (8.25, 7.5)
    outputs = detector(batch)
    outputs = outputs._replace(
        logits=torch.zeros_like(outputs.logits), offsets=torch.zeros_like(outputs.offsets)
    )
    match = detector.match(outputs, batch.targets)
    heat, sigma = match.heat.view(16, 16, 2), 5 / 6
    assert match.positive.view(16, 16).nonzero().tolist() == [[7, 8]]
    assert heat[7, 8:12, 1].tolist() == pytest.approx(
        [1, math.exp(-1 / 2 / sigma**2), math.exp(-4 / 2 / sigma**2), 0]
    )
    assert not heat[..., 0].any()

    terms = detector.loss_terms(match, batch)
    assert terms["box"].item() == pytest.approx(0.25 + 0 + 0.1 * (10 + 10))
    assert terms["class"].item() == pytest.approx(0.25 * math.log(2) * (1 + ((1 - heat) ** 4).sum().item()))


def test_only_local_peaks_are_detections_however_they_overlap(detector):
    batch = make_batch([(64, 64)], [[]])
    outputs = detector(batch)
    logits = torch.full((16, 16, 2), -9.0)
    logits[5, 5:9, 0] = torch.tensor([3.0, 2, 1, 2.5])
    logits[5, 6, 1] = 0
    outputs = outputs._replace(logits=logits.view(1, -1, 2), offsets=torch.ones_like(outputs.offsets))
    (found,) = detector.detect(outputs, batch.sizes)
    assert found.scores.logit().tolist() == pytest.approx([3, 2.5, 0], abs=1e-5)
    assert found.labels.tolist() == [0, 0, 1]
