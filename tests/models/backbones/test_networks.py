"""Each network is the published one, and takes any size."""

import pytest
import torch
import torch.nn.functional as F
from torchvision import models

from detlab.errors import DetlabError
from detlab.models.backbones.any_size import PaddedSwinBlock
from detlab.models.backbones.vgg import VGG
from detlab.structures import Level
from tests.helpers import assert_close
from tests.models.backbones.building import backbone, count, published


@pytest.mark.parametrize(
    ("option", "whole", "classifier"),
    [
        ("alexnet", 61_100_840, 58_631_144),
        ("vgg19", 143_667_240, 123_642_856),
        ("googlenet", 6_624_904, 1_025_000),
        ("squeezenet", 1_235_496, 513_000),
        ("resnext", 25_028_904, 2_049_000),
        ("swin_t", 28_288_354, 769_000 + 2 * 768),
    ],
)
def test_parameter_counts_are_the_published_ones_less_the_classifier(option, whole, classifier):
    with torch.device("meta"):
        assert count(backbone(option, pretrained=False).network) == whole - classifier


@pytest.mark.parametrize(
    "option",
    [
        "alexnet",
        "zfnet",
        "vgg16",
        "googlenet",
        "squeezenet",
        "mobilenet",
        "test_convnext",
        "test_vit",
        "swin_t",
    ],
)
def test_any_size_trains_every_parameter_even_from_one_cell(option):
    network = backbone(option, (4, 32), pretrained=False)
    for size in (32, 32), (75, 47):
        network.zero_grad()
        maps = network.features(torch.randn(1, 3, *size))
        for x, level in zip(maps, network.levels, strict=True):
            assert x.shape[1] == level.channels
            assert x.shape[2:] == pytest.approx([side / level.stride for side in size], abs=1)
    sum(x.pow(3).mean() for x in maps).backward()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.requires_grad)


@pytest.mark.parametrize("option", ["alexnet", "zfnet", "vgg19", "squeezenet"])
def test_the_signal_keeps_its_scale_without_norms(option):
    with torch.no_grad():
        assert 0.2 < backbone(option, pretrained=False).features(torch.randn(1, 3, 64, 64))[-1].std() < 20


@pytest.mark.parametrize("option", ["vgg16", "resnet18", "mobilenet", "efficientnet_b0", "test_convnext"])
def test_a_backbone_ends_at_the_deepest_level_in_use(option):
    network = backbone(option, [8], pretrained=False)
    assert [level.stride for level in network.levels] == [8]
    assert all(parameter.requires_grad for parameter in network.parameters())


@pytest.mark.parametrize(
    "name", ["test_efficientnet", "tf_mobilenetv3_small_075", "test_convnext", "test_vit"]
)
def test_timm_weights_give_timms_maps_in_silence(name, tmp_path, caplog):
    original, file = published(name, tmp_path)
    ours, pixels = backbone(name, [16], file).eval(), torch.randn(1, 3, 160, 160)
    expected = [x for x in original.forward_intermediates(pixels)[1] if x.shape[2] == 10][-1]
    assert_close(ours.network(pixels)[-1], expected)
    assert "Unexpected" not in caplog.text


def test_googlenet_equals_torchvisions_with_its_input_transform(tmp_path):
    original, file = published(models.GoogLeNet(transform_input=True, init_weights=False), tmp_path)
    images, seen = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8), []
    original.inception3b.register_forward_hook(lambda _, inputs, output: seen.append(output))
    original.inception5b.register_forward_hook(lambda _, inputs, output: seen.append(output))
    original(models.GoogLeNet_Weights.IMAGENET1K_V1.transforms(crop_size=64, resize_size=64)(images))
    maps = backbone("googlenet", weights=file)(images, torch.tensor([[64, 64]]))
    assert_close(maps[0], seen[0])
    assert_close(maps[2], seen[1])


def test_squeezenet_equals_torchvisions(tmp_path):
    original, file = published(models.squeezenet1_1(), tmp_path)
    pixels = torch.randn(1, 3, 64, 64)
    assert_close(backbone("squeezenet", weights=file).features(pixels)[-1], original.features(pixels))


def test_alexnet_equals_torchvisions_away_from_the_padding(tmp_path):
    with torch.device("meta"):
        original = models.AlexNet()
    del original.classifier
    original.features.to_empty(device="cpu")
    for parameter in original.parameters():
        torch.nn.init.normal_(parameter, std=0.05)
    pixels = torch.randn(1, 3, 224, 224)
    ours = backbone("alexnet", [16], published(original, tmp_path)[1])
    # Cell i of torchvision's conv5 is centred on pixel 16 i + 15, and ours on 16 i.
    assert_close(
        ours.features(F.pad(pixels, (1, 0, 1, 0)))[0][..., 7, 7], original.features[:12](pixels)[..., 6, 6]
    )


def test_ssds_vgg_has_the_papers_maps():
    with torch.device("meta"):
        vgg = backbone("vgg16", (8, 256), atrous_fc=True)
        maps = vgg.features(torch.zeros(1, 3, 300, 300))
    assert vgg.levels == [Level(8, 512), Level(16, 1024)]
    assert [x.shape[2:] for x in maps] == [(38, 38), (19, 19)]


def test_fc6_and_fc7_are_subsampled_from_the_classifier():
    units, taps = torch.arange(4096), torch.arange(7)
    tensors = {f"pre_logits.fc{i}.bias": units for i in (1, 2)}
    tensors |= {"pre_logits.fc1.weight": taps.expand(4096, 512, 7, 7)}
    tensors |= {"pre_logits.fc2.weight": units[:, None, None].expand(4096, 4096, 1, 1)}
    fitted = VGG.fit_published(None, tensors)
    assert fitted["pre_logits.fc1.weight"].shape == (1024, 512, 3, 3)
    assert fitted["pre_logits.fc1.weight"][0, 0, 0].tolist() == [0, 3, 6]
    assert fitted["pre_logits.fc2.weight"].shape == (1024, 1024, 1, 1)
    assert fitted["pre_logits.fc2.weight"][0, :3].flatten().tolist() == [0, 4, 8]


def test_swin_shifts_every_other_block_by_3_and_has_169_biases_a_head():
    with torch.device("meta"):
        blocks = [layer for layer in backbone("swin_t").modules() if isinstance(layer, PaddedSwinBlock)]
    assert [block.shift_size for block in blocks] == [(0, 0), (3, 3)] * 6
    tables = [tuple(block.attn.relative_position_bias_table.shape) for block in blocks]
    assert tables == [(169, heads) for heads in [3] * 2 + [6] * 2 + [12] * 6 + [24] * 2]


@pytest.mark.parametrize("side", [14, 10])
def test_swin_masks_what_the_shift_wraps_around(side):
    block = PaddedSwinBlock(8, (56, 56), num_heads=2, shift_size=3, dynamic_mask=True)
    x = torch.randn(1, side, side, 8, requires_grad=True)
    block(x)[0, 0, 0].square().sum().backward()
    reaches = x.grad[0].abs().sum(-1) > 1e-20
    assert reaches.nonzero().tolist() == [[row, column] for row in range(3) for column in range(3)]


@pytest.mark.parametrize(
    ("name", "strides"),
    [("vit_small_patch14_dinov2", [16]), ("maxvit_pico_rw_256", [4])],
    ids=["14 px", "fixed"],
)
def test_networks_bound_to_a_patch_or_an_image_size_serve_too(name, strides):
    with torch.device("meta"):
        network = backbone(name, strides)
        maps = network.features(torch.zeros(1, 3, 96, 208))
    assert [level.stride for level in network.levels] == strides
    assert maps[0].shape[2:] == (96 // strides[0], 208 // strides[0])


def test_a_name_that_timm_lacks_is_refused():
    with pytest.raises(DetlabError, match="did you mean 'resnet18'"):
        backbone("resnet188")
