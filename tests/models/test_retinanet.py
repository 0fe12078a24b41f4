"""With torchvision's weights, our RetinaNet is torchvision's: outputs, losses, gradients and detections."""

from collections import defaultdict

import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode
from torchvision.models import resnet50
from torchvision.models.detection import RetinaNet
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from detlab.models.parts import build_detector
from detlab.ops.fast_path import fast_path
from detlab.weights.published.conversion import renamed
from detlab.weights.published.torchvision import RETINANET
from tests.helpers import architecture, assert_close, make_batch
from tests.models.references import as_torchvision_inputs, assert_same_detections, vary

CLASSES = 5


class SameSideOfZero(TorchFunctionMode):
    """Record which inputs each ReLU passes, or make each pass those that a recording did.

    ReLU's gradient jumps at zero, and among millions of inputs a few lie within rounding of it. That alone moves
    some of torchvision's own gradients by 2e-3 between float32 and float64. A replay settles those ties as the
    recording did, and fails on any disagreement that is more than a tie.
    """

    def __init__(self, recording=None):
        super().__init__()
        self.replaying = recording is not None
        self.gates = defaultdict(list, {shape: list(gates) for shape, gates in (recording or {}).items()})

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in (F.relu, torch.Tensor.relu_):
            x = args[0]
            if self.replaying:
                gate = self.gates[x.shape].pop(0)
                assert (x[gate != (x > 0)].abs() <= 1e-5 * x.abs().max()).all()
                return x * gate
            self.gates[x.shape].append(x > 0)
        return function(*args, **(kwargs or {}))


@pytest.fixture(scope="module")
def batch():
    """Padding, an empty image, and objects that only the rule of best priors can match."""
    objects = [
        [(10, 20, 90, 100, 0), (60, 8, 190, 150, 4), (100.5, 100.5, 109, 112, 2)],
        [],
        [(30, 40, 70, 120, 1)],
    ]
    return make_batch([(160, 192), (150, 170), (131, 192)], objects)


@pytest.fixture(scope="module")
def reference(batch):
    torch.manual_seed(0)
    trunk = resnet50(norm_layer=FrozenBatchNorm2d)
    backbone = _resnet_fpn_extractor(
        trunk, 3, returned_layers=[2, 3, 4], extra_blocks=LastLevelP6P7(256, 256)
    )
    model = RetinaNet(backbone, CLASSES, detections_per_img=100)
    model.transform.resize = lambda image, target: (image, target)
    vary(model, "head")
    model.head.classification_head.cls_logits.bias.data += 1.5  # so that some scores pass the threshold
    images, targets = as_torchvision_inputs(batch)
    outputs = {}
    model.head.register_forward_hook(lambda _module, _inputs, result: outputs.update(result))
    with SameSideOfZero() as relus:
        losses = model(images, targets)
    sum(losses.values()).backward()
    with torch.no_grad():
        detections = model.eval()(images)
    return model, outputs, losses, detections, relus.gates


@pytest.mark.usefixtures("eager_winograd")
@pytest.mark.parametrize("fast", [True, False])
def test_retinanet_equals_torchvisions(reference, batch, fast):
    model, outputs, losses, detections, gates = reference
    ours = build_detector(
        architecture(
            model={"anchor_convention": "torchvision", "score_threshold": 0.05},
            backbone={"network": "resnet50", "frozen_stages": 2, "norm": "frozen"},
            neck={"extra_levels_from": "neck"},
            box_loss={"beta": 0},
        ),
        CLASSES,
    )
    report = ours.load_state_dict(
        {renamed(k, RETINANET): v for k, v in model.state_dict().items()}, strict=False
    )
    assert (report.missing_keys, report.unexpected_keys) == (
        ["backbone.mean", "backbone.std", "priors.shapes"],
        [],
    )

    with fast_path(fast):
        our_outputs, our_losses, our_detections = ours(batch), ours.loss(batch), ours.predict(batch)
        with SameSideOfZero(gates):
            total = sum(ours.loss(batch).values())
        total.backward()

    assert_close(our_outputs.logits, outputs["cls_logits"])
    assert_close(our_outputs.offsets, outputs["bbox_regression"])
    assert_close(our_losses["class"], losses["classification"])
    assert_close(our_losses["box"], losses["bbox_regression"])

    gradients = {renamed(name, RETINANET): p.grad for name, p in model.named_parameters() if p.requires_grad}
    our_gradients = {name: p.grad for name, p in ours.named_parameters() if p.requires_grad}
    assert our_gradients.keys() == gradients.keys()
    for name, gradient in gradients.items():
        assert_close(our_gradients[name], gradient, name)

    assert_same_detections(our_detections, detections)
