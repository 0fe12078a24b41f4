"""Each general neck, for the strides of each kind of model."""

import pytest
import torch
from torch import nn

from detlab.errors import MeaninglessCombination
from detlab.models.backbones.base import Backbone, levels_in_use
from detlab.models.layers import BatchNorm
from detlab.models.necks.base import NoNeck, SameWidth, strides_between, strides_to_read
from detlab.models.parts import find_part
from detlab.structures import Level

NECKS = ["none", "single", "image_pyramid", "fpn", "panet", "bifpn", "nasfpn", "augfpn", "rfp", "hybrid"]
STRIDES = [(8, 128), (8, 512), (8, 32), (32, 32), (64, 64), (4, 4)]
WIDTH = 6


class Toy(Backbone):
    """A strided convolution for each level from 4 to `deepest`. It records what it is given."""

    takes_feedback = True

    def __init__(self, strides, deepest=32):
        available = strides_between(4, deepest)
        self.used = levels_in_use(available, strides)
        super().__init__([Level(available[i], 4 + i) for i in self.used], [0.5] * 3, [0.25] * 3)
        self.stages = nn.ModuleList(
            nn.Conv2d(3 + i, 4 + i, 3, 2 if i else 4, 1) for i in range(self.used[-1] + 1)
        )
        self.calls = []

    def features(self, pixels, feedback=None):
        self.calls.append((pixels, feedback))
        x, maps = pixels, []
        for i, stage in enumerate(self.stages):
            x = stage(x).tanh()
            if i in self.used:
                x = x + feedback[len(maps)] if feedback else x
                maps.append(x)
        return maps


def build(name, span, deepest=32, **settings):
    torch.manual_seed(0)
    strides, kind = strides_between(*span), find_part("neck", name)
    reads = strides_to_read(kind, strides, settings)
    backbone = Toy(reads, deepest)
    neck = kind(backbone.levels, strides, WIDTH, **settings)
    neck.attach(lambda: Toy(reads, deepest))
    return backbone, neck


def run(backbone, neck, height=128, width=128):
    images = torch.randint(256, (1, 3, height, width), generator=torch.Generator().manual_seed(0))
    return neck.extract(backbone, images.byte(), torch.tensor([[height, width]]))


@pytest.mark.parametrize("name", NECKS)
@pytest.mark.parametrize("span", STRIDES)
@pytest.mark.parametrize(
    ("deepest", "size"), [(16, (70, 99)), (32, (32, 32)), (32, (70, 99)), (64, (70, 99))]
)
def test_one_odd_image_gives_the_models_levels_and_reaches_every_parameter(name, span, deepest, size):
    backbone, neck = build(name, span, deepest, **({"repeats": 2} if name == "nasfpn" else {}))
    maps = run(backbone, neck, *size)
    strides = strides_between(*span)
    assert neck.levels == [Level(stride, WIDTH) for stride in strides]
    assert [x.shape[1:] for x in maps] == [(WIDTH, -(-size[0] // s), -(-size[1] // s)) for s in strides]
    sum(x.square().sum() for x in maps).backward()
    for key, parameter in [*backbone.named_parameters(), *neck.named_parameters()]:
        assert parameter.grad is not None, key
        assert parameter.grad.isfinite().all(), key


@pytest.mark.parametrize("name", ["fpn", "panet", "bifpn", "nasfpn", "augfpn"])
@pytest.mark.parametrize("stride", [4, 32, 64])
def test_the_only_level_of_a_model_draws_on_at_least_three(name, stride):
    backbone, neck = build(name, (stride, stride))
    maps = [torch.randn(2, c, 128 // s, 128 // s, requires_grad=True) for s, c in backbone.levels]
    (output,) = neck(maps)
    (output * torch.randn_like(output)).sum().backward()
    assert len(maps) >= 3
    assert all(x.grad.any() for x in maps)


def test_without_a_neck_nothing_passes_between_levels():
    backbone, neck = build("none", (8, 32))
    maps = [torch.randn(1, c, 64 // s, 64 // s, requires_grad=True) for s, c in backbone.levels]
    neck(maps)[1].sum().backward()
    assert [x.grad is not None for x in maps] == [False, True, False]


@pytest.mark.parametrize("name", ["single", "image_pyramid"])
@pytest.mark.parametrize(("settings", "stride"), [({}, 16), ({"stride": 32}, 32)])
def test_a_baseline_reads_one_map(name, settings, stride):
    backbone, _ = build(name, (8, 128), **settings)
    assert [level.stride for level in backbone.levels] == [stride]
    with pytest.raises(MeaninglessCombination, match=r"no map at neck\.stride=32; its nearest is at 16"):
        build(name, (8, 128), deepest=16, stride=32)


@pytest.mark.parametrize(("span", "sides"), [((8, 128), [256, 128, 64, 32]), ((32, 32), [256, 128, 64])])
def test_the_image_pyramid_runs_the_backbone_at_each_scale(span, sides):
    backbone, neck = build("image_pyramid", span)
    run(backbone, neck)
    assert [pixels.shape[-1] for pixels, _ in backbone.calls] == sides


def test_a_level_of_the_image_pyramid_is_the_level_below_for_an_image_of_half_the_size():
    backbone, neck = build("image_pyramid", (16, 32))
    small = torch.randint(256, (1, 3, 32, 32), dtype=torch.uint8)
    large = small.repeat_interleave(2, 2).repeat_interleave(2, 3)
    expected = neck.extract(backbone, small, torch.tensor([[32, 32]]))[0]
    torch.testing.assert_close(neck.extract(backbone, large, torch.tensor([[64, 64]]))[1], expected)


def test_recursion_has_a_backbone_of_its_own_and_feedback_that_starts_at_zero():
    backbone, neck = build("rfp", (4, 32))
    second = neck.passes[0].backbone
    assert not {*backbone.parameters()} & {*second.parameters()}
    outputs = run(backbone, neck)
    ((pixels, feedback),) = second.calls
    assert not any(x.any() for x in feedback)
    assert [x.requires_grad for x in feedback] == [False, True, True, True]  # res3 to res5
    first, again = (neck.pyramid(network.features(pixels)) for network in (backbone, second))
    torch.testing.assert_close(outputs, [(a + b) / 2 for a, b in zip(first, again, strict=True)])


def test_the_gate_of_the_recursion_weighs_the_second_pyramid():
    backbone, neck = build("rfp", (8, 32))
    nn.init.constant_(neck.gate.bias, torch.tensor(3.0).log())  # a sigmoid of 3/4
    nn.init.ones_(neck.passes[0].projections[0].weight)
    outputs = run(backbone, neck)
    second = neck.passes[0].backbone
    ((pixels, feedback),) = second.calls
    first, again = neck.pyramid(backbone.features(pixels)), neck.pyramid(second.features(pixels, feedback))
    torch.testing.assert_close(feedback[0][:, 0], neck.aspp(first[0]).sum(1))
    torch.testing.assert_close(outputs, [a / 4 + 3 * b / 4 for a, b in zip(first, again, strict=True)])


def test_recursion_refuses_a_backbone_that_takes_no_feedback(monkeypatch):
    monkeypatch.setattr(Toy, "takes_feedback", False)
    with pytest.raises(MeaninglessCombination, match="neck=rfp"):
        build("rfp", (8, 32))


def test_same_width_projects_only_the_levels_that_differ():
    backbone = Toy([8, 16])
    neck = SameWidth(NoNeck(backbone.levels, [8, 16], 5), 7)
    assert [x.shape[1] for x in run(backbone, neck)] == [7, 7]
    assert not [*SameWidth(neck, 7).projections.parameters()]


def test_batch_norm_takes_a_lone_value_through_its_running_statistics():
    norm = BatchNorm(1, eps=1e-12)
    norm.running_mean.fill_(1)
    norm.running_var.fill_(4)
    assert norm(torch.full((1, 1, 1, 1), 7.0)).item() == 3
    assert norm(torch.tensor([0.0, 4.0]).view(2, 1, 1, 1)).flatten().tolist() == [-1, 1]
