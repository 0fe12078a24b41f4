import cv2
import numpy as np
import pytest
import torch
from skimage import data
from skimage.feature import match_template

from detlab.ops.distance_transform import distance_transform
from detlab.ops.haar import PATTERNS, as_pixel_weights, as_table_weights, haar_features
from detlab.ops.hog import block_histograms, cell_histograms, signed_votes
from detlab.ops.integral import cross_correlation, integral_image, window_sums
from tests.helpers import assert_close

PHOTO = data.astronaut()[20:180, 150:278]


def as_batch(image):
    return torch.from_numpy(np.ascontiguousarray(image)).view(*image.shape[:2], -1).permute(2, 0, 1)[None]


def test_cross_correlation_is_opencvs_and_scikit_images():
    template = PHOTO[60:84, 40:70]
    expected = torch.from_numpy(cv2.matchTemplate(PHOTO, template, cv2.TM_CCOEFF_NORMED))
    assert_close(
        cross_correlation(as_batch(PHOTO), as_batch(template).float())[0, 0], expected, tolerance=1e-3
    )
    grey = torch.from_numpy(
        match_template(PHOTO[..., 1].astype(float), template[..., 1].astype(float))
    ).float()
    assert_close(
        cross_correlation(as_batch(PHOTO[..., 1]), as_batch(template[..., 1]).float(), 3)[0, 0],
        grey[::3, ::3],
    )


def test_a_flat_window_matches_nothing():
    flat = torch.full((1, 3, 40, 40), 200, dtype=torch.uint8)
    assert cross_correlation(flat, as_batch(PHOTO[:20, :20]).float()).abs().max() < 1e-3


@pytest.mark.parametrize("image", [PHOTO[:128, :64], PHOTO[:128, :64, 0]], ids=["colour", "grey"])
def test_the_descriptor_has_3780_values_and_is_opencvs(image):
    expected = torch.from_numpy(cv2.HOGDescriptor().compute(np.ascontiguousarray(image)))
    ours = block_histograms(as_batch(image))[0].permute(2, 1, 0).flatten()
    assert len(ours) == 3780
    assert_close(ours, expected, tolerance=5e-3)  # OpenCV's arctangent is approximate


def test_dpms_cells_tell_an_edges_sign_in_18_values_and_not_in_9():
    edge = torch.zeros(1, 1, 32, 32, dtype=torch.uint8)
    edge[..., 16:] = 200
    rising, falling = (cell_histograms(signed_votes(x), 8)[0, :, 1, 1] for x in (edge, 200 - edge))
    assert (len(rising), rising[:18].argmax(), falling[:18].argmax()) == (31, 0, 9)
    assert_close(rising[18:], falling[18:])
    assert rising[18].item() == pytest.approx(4 * 0.2 / 2)  # clipped under each of the four blocks


def test_the_window_of_24_pixels_has_162336_different_features():
    features = haar_features(24, 24)
    assert len(features) == len(features.flatten(1).unique(dim=0)) == 162_336


def test_haar_responses_are_sums_of_rectangles():
    pixels, expected = torch.randint(256, (6, 7), generator=torch.Generator().manual_seed(0)), []
    for pattern in map(torch.tensor, PATTERNS):
        for height, width in torch.cartesian_prod(torch.arange(1, 7), torch.arange(1, 8)).tolist():
            kernel = torch.kron(pattern, torch.ones(height, width, dtype=torch.int64))
            places = np.ndindex(max(0, 7 - len(kernel)), max(0, 8 - kernel.shape[1]))
            expected += [
                int((pixels[y : y + len(kernel), x : x + kernel.shape[1]] * kernel).sum()) for y, x in places
            ]
    features = haar_features(6, 7)
    by_table = (as_table_weights(features, 6, 7) * integral_image(pixels)).sum((1, 2))
    assert sorted(by_table.tolist()) == sorted(expected)
    assert torch.equal((as_pixel_weights(features, 6, 7) * pixels).sum((1, 2)), by_table)


def test_a_windows_sum_survives_the_integral_images_overflow():
    large = torch.full((300, 300), 255**2, dtype=torch.int32)
    assert integral_image(large).min() < 0
    assert (window_sums(integral_image(large), 24, 20, 7) == 24 * 20 * 255**2).all()


@pytest.mark.parametrize("reach", [2, 9])
def test_the_distance_transform_is_the_best_over_all_shifts(reach):
    torch.manual_seed(0)
    scores, costs = torch.randn(3, 7, 9), torch.rand(3, 2, 2) * 0.2
    dy, dx = (torch.arange(side) - torch.arange(side)[:, None] for side in (7, 9))
    for found, own, ((yy, y), (xx, x)) in zip(
        distance_transform(scores, costs, reach), scores, costs, strict=True
    ):
        down, across = (
            torch.where(d.abs() <= reach, a * d**2 + b * d, torch.inf)
            for d, a, b in ((dy, yy, y), (dx, xx, x))
        )
        assert_close(found, (own - down[:, None, :, None] - across[None, :, None]).amax((2, 3)))
