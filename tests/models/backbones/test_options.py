"""The settings that every backbone shares."""

import pytest
import torch

from detlab.errors import DetlabError, MeaninglessCombination
from detlab.ops.deformable import DeformableConv2d
from tests.helpers import assert_close
from tests.models.backbones.building import backbone, count, published

ADAPTIVE = [{"dcn": "v1"}, {"sac": True}, {"sac": True, "dcn": "v2"}]


@pytest.mark.parametrize("options", ADAPTIVE, ids=str)
@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_convnext"])
def test_dcn_and_sac_start_as_the_pretrained_network_and_train_in_bf16(name, options, tmp_path):
    file, pixels = published(name, tmp_path)[1], torch.randn(1, 3, 40, 33)
    plain, adapted = backbone(name, weights=file), backbone(name, weights=file, **options)
    assert count(adapted) > count(plain)
    assert_close(adapted.features(pixels)[-1], plain.features(pixels)[-1])
    with torch.autocast("cpu", torch.bfloat16):
        maps = adapted.features(pixels)
    sum(x.float().pow(3).mean() for x in maps).backward()
    assert all(p.grad.isfinite().all() for p in adapted.parameters() if p.requires_grad)


@pytest.mark.parametrize("option", ["alexnet", "zfnet", "googlenet", "squeezenet"])
def test_the_classic_networks_carry_dcn_sac_and_feedback(option):
    network, pixels = backbone(option, pretrained=False, dcn="v2", sac=True).eval(), torch.randn(1, 3, 32, 45)
    with torch.no_grad():
        maps = network.features(pixels)
        for level in range(len(maps)):
            feedback = [torch.full_like(x, index == level) for index, x in enumerate(maps)]
            changed = [
                not torch.equal(*pair) for pair in zip(network.features(pixels, feedback), maps, strict=True)
            ]
            assert changed == [index >= level for index in range(len(maps))]


def test_dcn_goes_on_the_3x3_convolutions_of_res3_to_res5():
    with torch.device("meta"):
        plain, deformable = (backbone("resnet50", pretrained=False, dcn=dcn) for dcn in ("none", "v1"))
        late = backbone("resnet50", dcn="v1", adaptive_from_stride=32)
    widths = [128] * 4 + [256] * 6 + [512] * 3
    assert count(deformable) - count(plain) == sum(18 * (9 * width + 1) for width in widths)
    names = [name for name, layer in late.network.named_modules() if isinstance(layer, DeformableConv2d)]
    assert names == [f"layer4.{block}.conv2" for block in range(3)]


def test_feedback_joins_the_first_residual_sum_of_its_stage_for_one_pass():
    network, pixels = backbone("resnet18", [8], pretrained=False).eval(), torch.randn(1, 3, 32, 32)
    first, second = network.network.layer2
    seen, extra = [], torch.randn(1, 128, 4, 4)
    first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    (plain,), (fed,) = network.features(pixels), network.features(pixels, [extra])
    branch = first.conv2(first.conv1(seen[0]).relu())
    assert_close(fed, second((branch + first.downsample(seen[0]) + extra).relu()))
    assert torch.equal(network.features(pixels)[0], plain)


@pytest.mark.parametrize(
    ("option", "options"),
    [("swin_t", {"dcn": "v2"}), ("test_vit", {"sac": True}), ("test_vit", {"norm": "group"})],
)
def test_transformers_refuse_what_needs_convolutions_or_batch_norms(option, options):
    assert not backbone(option, [4]).takes_feedback
    with pytest.raises(MeaninglessCombination, match=f"backbone.{next(iter(options))}"):
        backbone(option, [4], **options)


@pytest.mark.parametrize(
    ("option", "stages", "frozen"),
    [
        ("vgg16", "auto", ("0.", "1.")),
        ("test_convnext", 1, ("stem",)),
        ("swin_t", 2, ("model.patch_embed", "model.layers_0")),
        ("test_convnext", "auto", ("stem", "stages_0")),
        ("zfnet", "auto", ()),
    ],
)
def test_frozen_stages_count_the_stem_as_one(option, stages, frozen):
    for name, parameter in backbone(option, [8], frozen_stages=stages).network.named_parameters():
        assert parameter.requires_grad != name.startswith(frozen), name


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pretrained": True}, "No ImageNet weights are published for ZFNet"),
        ({"norm": "batch"}, "no batch norms"),
        ({"frozen_stages": 9}, "too many"),
        ({"adaptive_from_stride": 16}, "nothing to act on"),
        ({"dnc": "v2"}, "did you mean 'backbone.dcn'"),
    ],
)
def test_no_setting_is_ignored(settings, message):
    with pytest.raises(DetlabError, match=message):
        backbone("zfnet", **settings)


def test_weights_load_only_where_they_are_published():
    assert not backbone("zfnet").pretrained
    assert backbone("squeezenet").pretrained
    assert not backbone("squeezenet", pretrained=False).pretrained


def test_a_damaged_weights_file_is_named(tmp_path):
    (tmp_path / "cut.pth").write_bytes(b"PK")
    with pytest.raises(DetlabError, match=r"cut\.pth is damaged"):
        backbone("squeezenet", weights=tmp_path / "cut.pth")
