import pytest
import torch
from torch import nn

from detlab.errors import DetlabError
from detlab.models.layers import BatchNorm
from detlab.models.parts import build_detector
from detlab.ops.convolution import FrozenNorm
from detlab.ops.fast_path import fast_path
from tests.device_waits import count_device_waits
from tests.helpers import architecture, assert_close, make_batch

OBJECTS = [[(4, 6, 40, 50, 0), (30, 10, 60, 30, 2)], []]


def small(model=None, backbone=None, **changes):
    torch.manual_seed(0)
    backbone = {"network": "test_resnet", "pretrained": False} | (backbone or {})
    return build_detector(
        architecture(model={"width": 16, "depth": 1} | (model or {}), backbone=backbone, **changes), 3
    )


def test_the_count_of_device_waits_is_not_blind():
    with count_device_waits() as waits:
        small().predict(make_batch([(64, 64)] * 2, OBJECTS))
    assert waits


def test_an_images_loss_does_not_depend_on_its_batch_mates():
    detector, together = small(backbone={"norm": "group"}), make_batch([(64, 64)] * 2, OBJECTS)
    alone = [detector.loss(together.map(lambda tensor, i=i: tensor[i : i + 1])) for i in range(2)]
    for name, loss in detector.loss(together).items():
        assert_close(loss, (alone[0][name] + alone[1][name]) / 2)


def test_the_parameter_count_is_torchvisions():
    parts = architecture(backbone={"network": "resnet50"}, neck={"extra_levels_from": "neck"})
    assert sum(parameter.numel() for parameter in build_detector(parts, 91).parameters()) == 34_014_999


@pytest.mark.parametrize(
    ("stages", "frozen"),
    [(0, set()), (1, {"conv1"}), (2, {"conv1", "layer1"}), (3, {"conv1", "layer1", "layer2"})],
)
def test_frozen_stages_count_the_stem_and_keep_their_statistics(stages, frozen):
    network = small(
        backbone={"network": "resnet18", "frozen_stages": stages, "norm": "batch"}
    ).backbone.network
    assert {name.split(".")[0] for name, p in network.named_parameters() if not p.requires_grad} == frozen
    assert {name.split(".")[0] for name, m in network.named_modules() if isinstance(m, FrozenNorm)} == frozen


@pytest.mark.parametrize(
    ("norm", "kind"),
    [("batch", BatchNorm), ("sync", BatchNorm), ("frozen", FrozenNorm), ("group", nn.GroupNorm)],
)
def test_the_norm_setting_reaches_every_layer(norm, kind):
    backbone = small(backbone={"network": "mobilenetv3_large_100", "norm": norm}).backbone
    assert {type(m) for m in backbone.modules() if "Norm" in type(m).__name__} == {kind}


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("network", ["resnet18", "mobilenetv3_large_100", "resnetv2_50"])
def test_an_adapted_backbone_computes_what_timms_does(network, fast, tmp_path):
    import timm

    torch.manual_seed(0)
    original = timm.create_model(network).eval()
    for layer in original.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.data.uniform_(0.3, 0.8)
            layer.running_mean.normal_(std=0.2)
    torch.save(original.state_dict(), tmp_path / "weights.pth")
    detector = build_detector(
        architecture(backbone={"network": network}), 3, lambda _: tmp_path / "weights.pth"
    )
    pixels = torch.randn(2, 3, 96, 96)
    with fast_path(fast), torch.no_grad():
        assert_close(detector.backbone.features(pixels)[1], original.forward_intermediates(pixels)[1][-2])


def test_pixels_are_normalised_once_and_padding_is_zero():
    detector, seen = small(backbone={"network": "resnet18"}), []
    detector.backbone.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    batch = make_batch([(50, 64)], [[]])
    batch.images.fill_(255)
    detector.predict(batch)
    assert seen[0][0, :, 49, 63].tolist() == pytest.approx([0.515 / 0.229, 0.544 / 0.224, 0.594 / 0.225])
    assert not seen[0][0, :, 50:].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"neck": {"name": "bifnp"}}, "no neck named 'bifnp'; did you mean 'bifpn'"),
        (
            {"neck": {"name": "none", "extra_levels_from": "neck"}},
            "'neck.extra_levels_from' is not a setting",
        ),
        ({"loss": {"gama": 1}}, "did you mean 'loss.gamma'"),
        ({"loss": {"gamma": -1}}, "loss.gamma=-1 is not valid"),
        ({"model": {"min_level": 6, "max_level": 4}}, "model.min_level=6"),
        ({"backbone": {"network": "resnet81"}}, "timm has no network named 'resnet81'"),
        ({"backbone": {"network": "hf-hub:someone/resnet18"}}, "timm has no network named"),
        ({"backbone": {"frozen_stages": 9}}, "backbone.frozen_stages=9 is too many"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(DetlabError, match=message):
        small(**changes)
