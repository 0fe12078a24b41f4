import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from detlab.data.masks import encode
from detlab.inference.pasting import pasted


@pytest.mark.parametrize("box", [(5, 3, 45, 27), (0, 0, 50, 30), (-10, -6, 70, 40), (49, 29, 50, 30)])
def test_a_pasted_mask_is_its_bilinear_enlargement(box):
    mask = np.random.default_rng(0).random((7, 7), np.float32) ** 0.5
    x1, y1, x2, y2 = box
    whole = np.zeros((30 + 40, 50 + 40), bool)
    enlarged = F.interpolate(torch.from_numpy(mask)[None, None], (y2 - y1, x2 - x1), mode="bilinear")[0, 0]
    whole[20 + y1 : 20 + y2, 20 + x1 : 20 + x2] = enlarged >= 0.5
    assert pasted(mask, np.array(box, float), 30, 50) == encode(whole[20:-20, 20:-20])


@pytest.mark.parametrize("box", [(3.6, 3.6, 4.4, 4.4), (60, 0, 70, 10), (np.nan,) * 4])
def test_a_box_around_no_pixels_centre_has_an_empty_mask(box):
    assert pasted(np.ones((7, 7), np.float32), np.array(box), 30, 50) == encode(np.zeros((30, 50), bool))


def test_a_hundred_masks_on_twelve_megapixels_need_the_memory_of_one():
    centres = (2 * np.arange(28, dtype=np.float32) + 1) / 28 - 1
    disc = 1.5 - centres**2 - centres[:, None] ** 2
    tracemalloc.start()
    masks = [pasted(disc, np.array([0, 0, 4000, 3000]) / (1 + n / 4), 3000, 4000) for n in range(100)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(masks)) == 100
    assert peak < 100e6
