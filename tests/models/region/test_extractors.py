"""Each extractor and fusion, against values worked out from its paper."""

import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import ps_roi_align

from detlab.models.necks.base import Neck
from detlab.models.region import extractors
from detlab.models.region.extractors import Scene
from detlab.models.region.warping import WarpedCrops
from detlab.ops.roi import Maps
from tests.helpers import assert_close

FIRST = torch.zeros(1, dtype=torch.int64)
PYRAMID = [4, 8, 16, 32]


def pooled(extractor, maps, strides, box):
    return extractor.over(Scene(None, Maps(maps, strides), None, None))(torch.tensor([box]).float(), FIRST)


def squares(*sides):
    return torch.tensor([[0.0, 0, side, side] for side in sides])


def test_a_box_of_224_reads_stride_16_and_each_halving_one_finer():
    extractor = extractors.RoIAlign(Neck(PYRAMID, 1), None)
    levels = extractor.levels_for(squares(10, 111, 112, 223, 224, 447, 448, 2000), PYRAMID)
    assert levels.tolist() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_roi_pool_rounds_the_box_and_takes_each_bins_maximum():
    cells = torch.arange(64.0).view(1, 1, 8, 8)
    (bins,) = pooled(extractors.RoIPool(Neck([16], 1), None, size=2), [cells], [16], (14, 20, 84, 50))
    assert bins[0, 0].tolist() == [[10, 12], [18, 20]]  # columns 1 to 4 of rows 1 and 2


def test_spp_has_50_bins_that_floor_their_start_and_ceil_their_end():
    torch.manual_seed(0)
    cells, extractor = torch.randn(1, 256, 20, 20), extractors.SpatialPyramidPooling(Neck([16], 256), None)
    (bins,) = pooled(extractor, [cells], [16], (32, 16, 32 + 13 * 16, 16 + 7 * 16))
    assert bins.numel() == 12_800
    expected = [F.adaptive_max_pool2d(cells[:, :, 1:8, 2:15], grid).flatten(2) for grid in (6, 3, 2, 1)]
    assert torch.equal(bins[..., 0], torch.cat(expected, 2))


def test_an_spp_box_takes_the_scale_that_brings_it_nearest_224():
    scales = [side / 688 for side in (480, 576, 688, 864, 1200)]
    extractor = extractors.SpatialPyramidPooling(Neck([16], 1), None, scales=scales)
    assert extractor.levels_for(squares(600, 270, 224, 180, 40), []).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("interpolate", [True, False])
def test_a_position_sensitive_bin_averages_only_its_own_maps(interpolate):
    extractor = extractors.PositionSensitivePooling(Neck([16], 18), 2, size=3, interpolate=interpolate)
    extractor.projection = torch.nn.Identity()
    constant = torch.arange(18.0).view(1, 18, 1, 1).expand(1, 18, 10, 10)
    assert_close(pooled(extractor, [constant], [16], (16, 16, 112, 112))[0].flatten(), torch.arange(18.0))


def test_position_sensitive_pooling_of_a_batch_is_torchvisions():
    extractor = extractors.PositionSensitivePooling(Neck([16], 18), 2, size=3)
    maps = torch.randn(2, 18, 10, 12, generator=torch.Generator().manual_seed(0))
    boxes, images = (
        torch.tensor([[16.0, 20, 112, 100], [0, 0, 190, 160], [50, 60, 58, 70]]),
        torch.tensor([1, 0, 1]),
    )
    expected = ps_roi_align(maps, torch.cat([images[:, None], boxes], 1), 3, 1 / 16, sampling_ratio=2)
    assert_close(extractor.read(Maps([maps], [16]), boxes, images, torch.zeros_like(images)), expected)


def test_deformable_pooling_starts_as_roi_align_and_moves_a_tenth_of_the_box_for_an_offset_of_one():
    ramp, extractor = (
        torch.arange(32.0).expand(1, 1, 32, 32),
        extractors.DeformablePooling(Neck([4], 1), None, size=2),
    )
    (plain,) = pooled(extractors.RoIAlign(Neck([4], 1), None, size=2), [ramp], [4], (20, 20, 60, 60))
    assert torch.equal(pooled(extractor, [ramp], [4], (20, 20, 60, 60))[0], plain)
    extractor.shifts.bias.data[::2] = 1
    assert_close(pooled(extractor, [ramp], [4], (20, 20, 60, 60))[0], plain + 1)  # 4 px, which is one cell


def test_max_fusion_hands_on_every_level_and_soft_fusion_weighs_them_by_sigmoids():
    maps = [torch.full((1, 1, 64 // stride, 64 // stride), float(stride)) for stride in PYRAMID]
    each = pooled(extractors.RoIAlign(Neck(PYRAMID, 1), None, fusion="max"), maps, PYRAMID, (8, 8, 40, 40))
    assert [x.mean().item() for x in each] == pytest.approx(PYRAMID)
    soft = extractors.RoIAlign(Neck(PYRAMID, 1), None, fusion="soft")
    torch.nn.init.zeros_(soft.selection[-1].weight)
    assert pooled(soft, maps, PYRAMID, (8, 8, 40, 40))[0].mean().item() == pytest.approx(sum(PYRAMID) / 2)


def test_a_warp_of_227_has_16_px_of_context_and_the_mean_colour_beyond_the_image():
    pixels = torch.ones(1, 3, 400, 400)
    pixels[..., 100:295, 100:295] = 2
    extractor = WarpedCrops(Neck([32], 1), None, side=227)
    inner, corner = extractor.warps(
        pixels, torch.tensor([[100.0, 100, 295, 295], [0, 0, 195, 195]]), FIRST.repeat(2)
    )
    assert (inner[0, 113] > 1.5).nonzero().flatten().tolist() == list(range(16, 211))
    assert (corner[0, 50, :15].max(), corner[0, 50, 16]) == (0, 1)
