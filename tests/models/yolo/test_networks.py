"""The YOLO backbones and necks on their own."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from detlab.models.backbones.cspdarknet import CSPDarknet
from detlab.models.backbones.darknet import Darknet19, Darknet53
from detlab.models.backbones.yolov1 import FastYOLONetwork, YOLOv1Network
from detlab.models.necks.csp_pan import CSPPAN, PyramidPooling
from detlab.models.necks.passthrough import Passthrough, space_to_depth
from detlab.models.necks.yolov3 import YOLOv3Neck
from detlab.structures import Level
from tests.helpers import assert_close


@pytest.mark.parametrize(
    ("network", "convolutions", "channels"),
    [
        (YOLOv1Network, 20, [512, 1024, 1024]),
        (FastYOLONetwork, 6, [128, 256, 512]),
        (Darknet19, 18, [256, 512, 1024]),
        (CSPDarknet, 31, [128, 256, 512]),
    ],
)
def test_backbones_give_the_levels_that_they_report(network, convolutions, channels):
    backbone = network([8, 16, 32], None)
    maps = backbone.features(torch.zeros(1, 3, 33, 70))
    assert sum(isinstance(layer, nn.Conv2d) for layer in backbone.modules()) == convolutions
    assert backbone.levels == list(map(Level, (8, 16, 32), channels, strict=True))
    assert backbone.takes_feedback
    for x, (stride, width) in zip(maps, backbone.levels, strict=True):
        assert x.shape[1] == width
        assert abs(x.shape[2] - 33 / stride) < 1
        assert abs(x.shape[3] - 70 / stride) < 1


def test_darknet53_gives_timms_features_with_timms_weights(tmp_path):
    torch.manual_seed(0)
    reference = timm.create_model("darknet53").eval()
    for norm in (layer for layer in reference.modules() if isinstance(layer, nn.BatchNorm2d)):
        for tensor in (norm.weight.data, norm.bias.data, norm.running_mean, norm.running_var):
            tensor.uniform_(0.2, 0.6)
    early = {k: v for k, v in reference.state_dict().items() if k.startswith("stem") or k < "stages.3"}
    save_file(early, tmp_path / "model.safetensors")
    pixels = torch.randn(1, 3, 32, 32)
    (actual,) = Darknet53([8], lambda name: tmp_path / "model.safetensors").features(pixels)
    assert_close(actual, reference.stages[:3](reference.stem(pixels)))


def test_darknet53_from_random_weights_has_the_papers_slope():
    layers = Darknet53([4], None, pretrained=False).modules()
    assert {layer.negative_slope for layer in layers if isinstance(layer, nn.LeakyReLU)} == {0.1}


@pytest.mark.parametrize("neck_type", [Passthrough, YOLOv3Neck, CSPPAN])
@pytest.mark.parametrize("strides", [[4], [32], [64], [8, 16, 32], [8, 16, 32, 64, 128, 256]])
@pytest.mark.parametrize("available", [(2, 4, 8, 16, 32), (8, 16)])
def test_necks_serve_any_strides_with_every_parameter(neck_type, strides, available):
    reads = neck_type.reads(strides)
    used = [s for s in available if s in reads] or [min(available, key=lambda s: abs(s - reads[0]))]
    neck = neck_type([Level(stride, 6) for stride in used], strides, 8)
    maps = neck([torch.randn(1, 6, -(-70 // stride), -(-33 // stride)) for stride in used])
    assert [level.stride for level in neck.levels] == strides
    assert [x.shape[1] for x in maps] == [level.channels for level in neck.levels]
    assert all(abs(x.shape[2] - 70 / stride) < 1 for x, stride in zip(maps, strides, strict=True))
    sum(x.sum() for x in maps).backward()
    assert all(parameter.grad is not None for parameter in neck.parameters())


@pytest.mark.parametrize(("reduce", "joined"), [(True, 1280), (False, 3072)])
def test_passthrough_joins_darknets_channels_or_the_papers(reduce, joined):
    with torch.device("meta"):
        neck = Passthrough([Level(16, 512), Level(32, 1024)], [32], 1024, reduce=reduce)
    assert neck.joins[0].merge[0].in_channels == joined


def test_passthrough_gives_each_cell_its_own_block():
    fine = torch.arange(12.0).view(1, 1, 4, 3)
    stacked = space_to_depth(fine, 2, 2)
    assert stacked[0, :, 1, 0].tolist() == [6, 7, 9, 10]
    assert stacked[0, :, 0, 1].tolist() == [2, 0, 5, 0]


def test_pyramid_pooling_looks_over_5_9_and_13_cells():
    pooling = PyramidPooling(2, 2)
    pooling.narrow = pooling.merge = nn.Identity()
    spike = torch.zeros(1, 1, 15, 15)
    spike[0, 0, 7, 7] = 1
    assert pooling(spike).sum((0, 2, 3)).tolist() == [1, 25, 81, 169]
