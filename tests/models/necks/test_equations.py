"""The papers' equations, with values worked out by hand on one channel and convolutions that do nothing."""

import math

import pytest
import torch
from torch import nn

from detlab.models.necks.augfpn import AugFPN, ResidualFeatureAugmentation
from detlab.models.necks.bifpn import BiFPNLayer, Fusion, Node
from detlab.models.necks.fpn import FPN
from detlab.models.necks.nasfpn import NASFPN, MergingCells, gate
from detlab.models.necks.panet import PANet
from detlab.models.necks.rfp import ASPP
from detlab.structures import Level

STRIDES = [8, 16, 32]
GIVEN = [Level(stride, 1) for stride in STRIDES]


def transparent(module):
    """Make every convolution copy its first channel, and every norm change nothing."""
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.dirac_(layer.weight)
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_var.fill_(1 - layer.eps)
    return module.eval()


def flat(*values):
    """A pyramid of constant maps, the last of them 1x1."""
    sides = [2**i for i in reversed(range(len(values)))]
    return [torch.full((1, 1, side, side), float(value)) for side, value in zip(sides, values, strict=True)]


def values(maps):
    return [x.mean().item() for x in maps]


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def test_fpn_sums_from_the_top_down():
    assert values(transparent(FPN(GIVEN, STRIDES, 1))(flat(1, 10, 100))) == [111, 110, 100]


def test_fpn_upsamples_by_nearest_neighbour():
    neck = transparent(FPN(GIVEN[:2], STRIDES[:2], 1))
    finer, _ = neck([torch.zeros(1, 1, 1, 4), torch.tensor([[[[1.0, 5.0]]]])])
    assert finer.flatten().tolist() == [1, 1, 5, 5]


@pytest.mark.parametrize(("source", "p6"), [("backbone", -3), ("neck", -6)])
def test_p6_comes_from_c5_or_p5_and_a_relu_precedes_p7(source, p6):
    neck = transparent(FPN(GIVEN[2:], [32, 64, 128], 1, extra_levels_from=source))
    neck.laterals[0].weight.data *= 2
    assert values(neck(flat(-3))) == [-6, p6, 0]


def test_fpn_for_one_level_has_one_output_convolution():
    finest, coarsest = (transparent(FPN(GIVEN, [stride], 1)) for stride in (8, 32))
    assert len(finest.outputs) == len(coarsest.outputs) == 1
    assert values(finest(flat(1, 10, 100))) == [111]
    assert values(coarsest(flat(1, 10, 100))) == [(111 + 110 + 100) / 3]


def test_panet_adds_each_new_level_to_the_next_fpn_level():
    assert values(transparent(PANet(GIVEN, STRIDES, 1))(flat(1, 10, 100))) == [111, 221, 321]


@pytest.mark.parametrize(
    ("method", "weights", "expected"),
    [
        ("fast", None, 111 / 3.0001),
        ("fast", [-2, 1, 3], 310 / 4.0001),
        ("fast", [-1, -1, -1], 0),
        ("softmax", [0, 0, math.log(2)], 211 / 4),
        ("sum", None, 111),
    ],
)
def test_bifpn_fusion(method, weights, expected):
    fusion = Fusion(3, method)
    if weights:
        fusion.weights.data = torch.tensor(weights).float()
    assert fusion([torch.tensor([x]) for x in (1.0, 10.0, 100.0)]).item() == pytest.approx(expected, rel=1e-6)


def test_bifpn_wiring():
    """Inputs are large enough for SiLU to pass them. Top-down sums: 310 at P3, 300, 280, 240 at P6."""
    layer = transparent(BiFPNLayer([1] * 5, 1, "sum", "after"))
    o4 = 20 + 300 + 310
    o5 = 40 + 280 + o4
    o6 = 80 + 240 + o5
    assert values(layer(flat(10, 20, 40, 80, 160), "centred")) == pytest.approx([310, o4, o5, o6, 160 + o6])


@pytest.mark.parametrize(("place", "expected"), [("after", -2 * sigmoid(-2)), ("before", -2 * sigmoid(2))])
def test_where_a_bifpn_node_has_its_activation(place, expected):
    node = transparent(Node([1, 1], 1, "sum", place))
    node.norm.weight.data *= -1
    assert values([node(*flat(1, 1))]) == pytest.approx([expected])


def test_the_nasfpn_gate_comes_from_the_maximum_of_the_coarser_map():
    coarser, finer = torch.tensor([[[[0.0, -4.0]]]]), torch.tensor([[[[2.0, 6.0]]]])
    assert gate(coarser, finer).flatten().tolist() == [1, -1]


def test_nasfpn_wiring():
    p3, p4, p5, p6, p7 = inputs = 0.1, 0.2, 0.3, 0.5, 0.7
    a = p6 + p4 * sigmoid(p6)
    b = a + p4
    o3 = b + p3
    o4 = b + o3
    o5 = o4 + o3 * sigmoid(o4) + p5
    o7 = o5 + b * sigmoid(o5) + p7
    o6 = o7 + o5 * sigmoid(o7)
    assert values(transparent(MergingCells(1))(flat(*inputs))) == pytest.approx(
        [o3, o4, o5, o6, o7], rel=1e-5
    )


def test_nasfpn_has_seven_stacks_of_seven_cells_that_end_in_a_norm():
    neck = NASFPN(GIVEN, STRIDES, 4)
    assert sum(p.numel() for p in neck.stacks.parameters()) == 7 * 7 * (9 * 4 * 4 + 2 * 4)
    outputs = neck.stacks[0]([torch.randn(2, 4, 2**i, 2**i) for i in range(5, 0, -1)])
    assert values(outputs) == pytest.approx([0] * 5, abs=1e-5)


def test_augfpn_pools_to_a_tenth_two_tenths_and_three_tenths():
    augmentation, shapes = ResidualFeatureAugmentation(1, 1, (0.1, 0.2, 0.3)), []
    for projection in augmentation.projections:
        projection.register_forward_hook(lambda _, inputs, output: shapes.append(output.shape[2:]))
    augmentation(torch.zeros(1, 1, 20, 40))
    assert shapes == [(2, 4), (4, 8), (6, 12)]


def test_augfpn_fuses_by_sigmoids_into_the_top_lateral():
    """Three weights of a half give 150, where a softmax would give 100."""
    neck = transparent(AugFPN(GIVEN, STRIDES, 1))
    nn.init.zeros_(neck.augmentation.attention[-1].weight)
    assert values(neck(flat(1, 10, 100))) == [261, 260, 250]


def test_aspp_looks_at_one_cell_at_distances_three_and_six_and_at_everything():
    aspp = ASPP(256)
    for name, parameter in aspp.named_parameters():
        nn.init.constant_(parameter, name.endswith("weight"))
    impulse = torch.zeros(1, 256, 1, 13)
    impulse[0, 0, 0, 6] = 1
    branches = aspp(impulse)[0, :, 0].view(4, 64, 13)[:, 0]
    assert [row.nonzero().flatten().tolist() for row in branches[:3]] == [[6], [3, 6, 9], [0, 6, 12]]
    assert branches[3].tolist() == pytest.approx([1 / 13] * 13)
