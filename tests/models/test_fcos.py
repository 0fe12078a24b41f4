import pytest
import torch
from torchvision.models import resnet50
from torchvision.models.detection import FCOS
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detlab.models.dense.fcos import centreness
from detlab.models.parts import build_detector
from detlab.ops.fast_path import fast_path
from detlab.weights.published.conversion import renamed
from detlab.weights.published.torchvision import FCOS as FCOS_NAMES
from tests.helpers import assert_close, composed, make_batch
from tests.models.references import as_torchvision_inputs, assert_same_detections

CLASSES = 4


@pytest.fixture(scope="module")
def batch():
    """Padding, an empty image, nested objects, and objects for three levels."""
    objects = [[(10, 20, 90, 100, 0), (30, 41, 71, 80, 2), (3, 8, 285, 150, 3)], [], [(30, 9, 170, 120, 1)]]
    return make_batch([(160, 288), (150, 170), (131, 192)], objects)


@pytest.fixture(scope="module")
def reference(batch):
    torch.manual_seed(0)
    trunk = resnet50(norm_layer=FrozenBatchNorm2d)
    backbone = _resnet_fpn_extractor(
        trunk, 3, returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256)
    )
    model = FCOS(backbone, CLASSES, score_thresh=0.2)
    model.transform.resize = lambda image, target: (image, target)
    for name, value in model.state_dict().items():
        if name.endswith("bn3.weight"):
            value.uniform_(0.1, 0.4)
        elif name.endswith(("running_mean", "bias")):
            value.add_(0.1 * torch.randn_like(value))
        elif value.ndim == 1:
            value.uniform_(0.7, 1.3)
    model.head.classification_head.cls_logits.bias.data += 1.5  # so that some scores pass the threshold
    model.head.regression_head.bbox_reg.bias.data += 1
    images, targets = as_torchvision_inputs(batch)
    outputs = {}
    model.head.register_forward_hook(lambda _module, _inputs, result: outputs.update(result))
    with torch.no_grad():
        return model, outputs, model(images, targets), model.eval()(images)


@pytest.mark.usefixtures("eager_winograd")
@pytest.mark.parametrize("fast", [True, False])
def test_fcos_equals_torchvisions(reference, batch, fast):
    model, outputs, losses, detections = reference
    ours = build_detector(
        composed("model=fcos", "model.point_convention=torchvision", "model.score_threshold=0.2"), CLASSES
    )
    weights = {renamed(name, FCOS_NAMES): value for name, value in model.state_dict().items()}
    assert ours.load_state_dict(weights, strict=False) == (
        ["backbone.mean", "backbone.std", "priors.shapes"],
        [],
    )
    with fast_path(fast), torch.no_grad():
        our_outputs, our_losses = ours(batch), ours.loss(batch)
        assert_same_detections(ours.detect(our_outputs, batch.sizes), detections)
    assert_close(our_outputs.logits, outputs["cls_logits"])
    assert_close(our_outputs.offsets, outputs["bbox_regression"])
    assert_close(our_outputs.quality, outputs["bbox_ctrness"][..., 0])
    names = {"class": "classification", "box": "bbox_regression", "centreness": "bbox_ctrness"}
    assert our_losses.keys() == names.keys()
    for name, theirs in names.items():
        assert_close(our_losses[name], losses[theirs], name)


def test_the_parameter_count_is_torchvisions_and_p6_comes_from_p5():
    detector = build_detector(composed("model=fcos"), 91)
    assert sum(parameter.numel() for parameter in detector.parameters()) == 32_269_600
    assert detector.neck.adapter.extras[0].in_channels == 256


def test_centreness():
    points = torch.tensor([[20.0, 10], [10, 10], [10, 4], [50, 10]])
    expected = [1, (10 / 30) ** 0.5, (10 / 30 * 4 / 16) ** 0.5, 0]
    assert centreness(points, torch.tensor([0.0, 0, 40, 20])).tolist() == pytest.approx(expected)
