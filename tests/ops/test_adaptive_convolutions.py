"""Deformable and switchable atrous convolution, against their papers' equations."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from detlab.ops.deformable import DeformableConv2d
from detlab.ops.switchable import SwitchableAtrousConv2d
from tests.helpers import assert_close


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def centre_tap():
    conv = nn.Conv2d(1, 1, 3, padding=1, bias=False)
    nn.init.dirac_(conv.weight)
    return conv


@pytest.mark.parametrize("dcn", ["v1", "v2"])
@pytest.mark.parametrize("kind", [DeformableConv2d, SwitchableAtrousConv2d])
@pytest.mark.parametrize(
    ("size", "stride", "padding", "dilation"), [(3, 2, 1, 1), (3, 2, 0, 1), (5, 1, 4, 2)]
)
def test_a_new_layer_equals_the_convolution_that_it_replaces(kind, dcn, size, stride, padding, dilation):
    conv, x = nn.Conv2d(4, 6, size, stride, padding, dilation, groups=2), torch.randn(2, 4, 8, 11)
    assert_close(kind(conv, dcn=dcn)(x), conv(x))


@pytest.mark.parametrize(("dcn", "channels"), [("v1", 18), ("v2", 27)])
def test_nine_taps_take_18_offsets_and_only_v2_has_a_mask(dcn, channels):
    assert DeformableConv2d(centre_tap(), dcn=dcn).sampling.offsets.out_channels == channels


@pytest.mark.parametrize(("dcn", "mask"), [("v1", 1), ("v2", 1.5)])
def test_taps_are_read_bilinearly_and_weighed_by_the_mask(dcn, mask):
    layer = DeformableConv2d(centre_tap(), dcn=dcn)
    predicted = layer.sampling.offsets.bias.data
    predicted[8:10] = torch.tensor([0.5, 0.25])  # the centre tap's (y, x)
    predicted[18:] = torch.tensor(3.0).log()  # a sigmoid of 0.75
    x = torch.tensor([[[[0.0, 4], [8, 20]]]])
    between = 0.5 * (0.75 * 0 + 0.25 * 4) + 0.5 * (0.75 * 8 + 0.25 * 20)
    assert layer(x)[0, 0, 0, 0].item() == pytest.approx(mask * between)


def test_sac_blends_rates_1_and_3_by_a_switch_with_no_sigmoid():
    conv, x = nn.Conv2d(4, 6, 3, padding=1, bias=False), torch.randn(2, 4, 12, 12)
    layer = SwitchableAtrousConv2d(conv)
    for name, parameter in layer.named_parameters():
        if name != "weight":
            assert (parameter == (name == "switch.bias")).all(), name
            nn.init.normal_(parameter, std=0.5)

    seen = x + layer.context_before(F.adaptive_avg_pool2d(x, 1))
    switch = layer.switch(F.avg_pool2d(seen, 5, 1, 2, count_include_pad=False))
    narrow = F.conv2d(seen, conv.weight, padding=1)
    wide = F.conv2d(seen, conv.weight + layer.weight_change, padding=3, dilation=3)
    blend = switch * narrow + (1 - switch) * wide
    assert_close(layer(x), blend + layer.context_after(F.adaptive_avg_pool2d(blend, 1)))


def test_sac_standardises_its_weights():
    layer, x = SwitchableAtrousConv2d(nn.Conv2d(4, 6, 3, padding=1)), torch.randn(1, 4, 5, 5)
    before = layer(x)
    layer.weight.data.mul_(3).add_(2)
    assert_close(layer(x), before, tolerance=1e-3)


def test_a_deformable_layers_work_is_counted():
    layer = DeformableConv2d(nn.Conv2d(4, 6, 3, padding=1), dcn="v1")
    with torch.inference_mode(), FlopCounterMode(display=False) as counter:
        layer(torch.zeros(1, 4, 5, 5))
    assert counter.get_total_flops() == 2 * 25 * 9 * 4 * (6 + 18)
