import pytest
import torch
import torch.nn.functional as F
from torchvision import ops

from detlab.ops.roi import Maps
from tests.helpers import assert_close

STRIDES = [4, 8]
BOXES = torch.tensor(
    [[3.3, 2.1, 40.7, 30.2], [-20, -9, 10, 12], [30, 20, 90, 70], [10, 10, 10.5, 11], [0, 0, 52, 36]]
)
IMAGES, LEVELS = torch.tensor([1, 0, 1, 0, 0]), torch.tensor([1, 0, 0, 1, 0])


@pytest.fixture
def maps():
    torch.manual_seed(0)
    return Maps(
        [torch.randn(2, 3, 9, 13, requires_grad=True), torch.randn(2, 3, 5, 7, requires_grad=True)], STRIDES
    )


@pytest.mark.parametrize("half_pixel", [True, False])
def test_align_and_its_gradient_are_torchvisions_on_each_boxs_own_level(maps, half_pixel):
    ours = maps.align(BOXES, IMAGES, LEVELS, 3, half_pixel)
    theirs = maps.pool(lambda *given: ops.roi_align(*given, 2, half_pixel), BOXES, IMAGES, LEVELS, 3)
    assert_close(ours, theirs)
    upstream = torch.randn_like(ours)
    for pair in zip(*(torch.autograd.grad(x, maps.maps, upstream) for x in (ours, theirs)), strict=True):
        assert_close(*pair)


def test_a_bin_of_a_ramp_holds_its_own_centre_and_follows_its_shift():
    ramp = Maps([(4 * torch.arange(16.0) + 2).expand(1, 1, 16, 16)], [4])  # each cell holds its centre's x
    box, zero = torch.tensor([[10.0, 10, 31, 31]]), torch.zeros(1, dtype=torch.int64)
    assert ramp.align(box, zero, zero, 3)[0, 0, 0].tolist() == pytest.approx([13.5, 20.5, 27.5])
    shifts = torch.zeros(1, 3, 3, 2)
    shifts[0, 0, 1, 0] = 0.1
    moved = ramp.align(box, zero, zero, 3, shifts=shifts.requires_grad_())
    assert moved[0, 0, :2].flatten().tolist() == pytest.approx([13.5, 22.6, 27.5, 13.5, 20.5, 27.5])
    assert torch.autograd.grad(moved[0, 0, 0, 1], shifts)[0][0, 0, 1].tolist() == pytest.approx(
        [21, 0], abs=1e-4
    )


def test_patches_are_what_a_padded_convolution_reads(maps):
    weight, cells = torch.randn(2, 3, 3, 3), torch.arange(35)
    patches = maps.patches(torch.ones_like(cells), torch.ones_like(cells), cells)
    assert_close(
        weight.permute(0, 2, 3, 1).flatten(1) @ patches.T,
        F.conv2d(maps.maps[1], weight, padding=1)[1].flatten(1),
    )
