"""What holds for every YOLO: its size, and that it learns."""

import pytest
import torch
from torch import nn

from detlab.errors import DetlabError
from detlab.models.parts import build_detector
from detlab.ops.boxes import iou
from tests.device_waits import count_device_waits
from tests.helpers import composed, make_batch
from tests.models.yolo.cases import MODELS, tiny

STEPS = 50


def outline(choice, classes):
    architecture = composed(choice)
    architecture["backbone"] |= {"pretrained": False}  # frozen norms would hold buffers, not parameters
    with torch.device("meta"):
        return build_detector(architecture, classes)


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def priors_at(detector, size):
    return sum(
        n * (size // stride) ** 2
        for n, stride in zip(detector.priors.per_cell, detector.priors.strides, strict=True)
    )


@pytest.mark.parametrize(
    ("choice", "classes", "count", "size", "priors"),
    [
        ("experiment=yolov2_voc", 20, 50_655_389, 416, 845),
        ("model=yolov3", 80, 61_949_149, 416, 10_647),
        ("model=yolov5_n", 80, 1_872_157, 640, 25_200),
        ("model=yolov5_s", 80, 7_235_389, 640, 25_200),
    ],
)
def test_sizes_are_the_published_ones(choice, classes, count, size, priors):
    detector = outline(choice, classes)
    assert parameters(detector) == count
    assert priors_at(detector, size) == priors


@pytest.mark.parametrize(("experiment", "convolutions"), [("yolov1_voc", 24), ("fast_yolo_voc", 9)])
def test_yolov1_has_the_papers_layers(experiment, convolutions):
    detector = outline(f"experiment={experiment}", 20)
    layers = [layer for layer in detector.modules() if isinstance(layer, nn.Conv2d)]
    assert len(layers) == convolutions
    assert detector.head.output.out_features == 7 * 7 * 30
    assert priors_at(detector, 448) == 98
    if convolutions == 24:  # a norm has two parameters where the paper has a bias
        assert parameters(detector) - sum(layer.out_channels for layer in layers) == 271_703_550


def test_yolo9000_has_28269_channels():
    assert outline("model=yolo9000", 9418).head.outputs[0].out_channels == 28_269


def test_anchors_must_divide_among_the_levels():
    with pytest.raises(DetlabError, match="same number to each of the 3 levels"):
        tiny("yolov3", "model.anchor_sizes=[[8,8],[16,16]]")


@pytest.mark.parametrize("model", MODELS)
def test_a_few_images_are_learned_without_waiting_for_the_device(model):
    objects = [[(4, 6, 34, 42, 0), (52, 20, 90, 58, 1)], [(8, 14, 30, 44, 2)], []]
    batch = make_batch([(64, 96), (50, 40), (33, 64)], objects)
    detector = tiny(model)
    detector.priors.fit(torch.tensor([[30.0, 36], [38, 38], [22, 30]]), 96)
    trainable = [parameter for parameter in detector.parameters() if parameter.requires_grad]
    with count_device_waits() as waits:
        sum(detector.loss(batch).values()).backward()
    assert not waits
    assert all(parameter.grad.isfinite().all() for parameter in trainable)

    optimizer = torch.optim.Adam(trainable, 5e-3, fused=True)
    for step in range(STEPS):
        optimizer.param_groups[0]["lr"] = 5e-3 * (1 - step / STEPS)
        optimizer.zero_grad()
        sum(detector.loss(batch).values()).backward()
        optimizer.step()
    # Still in training mode: running statistics lag in so few steps.
    for found, wanted in zip(detector.predict(batch)[:2], objects, strict=False):
        best = found.labels[: len(wanted)].argsort()
        assert found.labels[best].tolist() == [label for *_, label in wanted]
        assert (iou(found.boxes[best], torch.tensor(wanted)[:, :4].float()) > 0.6).all()
