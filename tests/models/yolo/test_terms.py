"""Each version's boxes and loss, against values worked out by hand."""

import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

from detlab.models.dense.priors import Priors
from detlab.models.dense.yolo.coders import BoundedCoder, LogCoder, RootCoder
from detlab.models.dense.yolo.connected import CellwiseLinear, resample_images
from tests.helpers import assert_close, make_batch
from tests.models.yolo.cases import blank_outputs, terms_of, tiny

LN2, LN3 = math.log(2), math.log(3)  # sigmoid(ln 3) = 0.75


@pytest.mark.parametrize(
    ("coder", "raw", "centre", "size"),
    [
        (RootCoder(448), [0.75, 0.5, 0.5, 0.25], (56, 16), (112, 28)),
        (LogCoder(), [LN3, 0, LN2, 0], (56, 16), (20, 30)),
        (BoundedCoder(), [LN3, -LN3, LN3, 0], (64, 0), (22.5, 30)),
    ],
)
def test_boxes_of_the_second_cell(coder, raw, centre, size):
    grid = Priors([32], [torch.tensor([[10, 30]])])([torch.empty(1, 0, 1, 2)], (32, 64))
    offsets = coder.activate(torch.tensor([[raw, raw]]))
    boxes = coder.decode(offsets, grid)
    assert (boxes[0, 1, :2] + boxes[0, 1, 2:]).div(2).tolist() == pytest.approx(centre, abs=1e-4)
    assert (boxes[0, 1, 2:] - boxes[0, 1, :2]).tolist() == pytest.approx(size)
    assert_close(coder.encode(boxes, grid), offsets)


def test_yolov1s_loss_and_detection_in_an_oblong_image_with_padding():
    # Cells are 20 x 10 px. The centre (70, 35) is the middle cell's, and the sides are a quarter of the image's.
    box = (52.5, 26.25, 87.5, 43.75)
    batch = make_batch([(70, 140), (160, 33)], [[(*box, 1)], []])
    detector = tiny("yolov1")
    outputs = blank_outputs(detector, batch)
    outputs.offsets[0, 48:50] = torch.tensor(
        [[0.5, 0.5, 0.25, 0.25], [0.5, 0.5, 0.5, 0.4]]
    )  # IoU 1/16 and 0.64
    outputs.quality[0, 48:50] = torch.tensor([0.2, 0.5])
    outputs.logits[0, 48:50] = torch.tensor([0.0, 0.7, 0.1])
    sums = {"class": 0.3**2 + 0.1**2, "box": 5 * 0.1**2, "objectness": (0.64 - 0.5) ** 2 + 0.5 * 0.2**2}
    assert terms_of(detector, outputs, batch) == pytest.approx({k: v / 2 for k, v in sums.items()}, rel=1e-4)

    outputs.offsets[0, 49, 3] = 0.5
    found = detector.detect(outputs, batch.sizes)[0]
    assert found.boxes[0].tolist() == pytest.approx(box)
    assert (found.scores[0].item(), found.labels[0].item()) == pytest.approx((0.35, 1))


@pytest.mark.parametrize("shape", [(14, 14), (3, 5), (20, 31), (1, 1)])
def test_yolov1_resamples_each_image_without_its_padding(shape):
    own = torch.randn(1, 2, *shape, generator=torch.Generator().manual_seed(0))
    padded = F.pad(own, (0, 3, 0, 2), value=100)
    expected = F.interpolate(own, (14, 14), mode="bilinear", antialias=True)
    assert_close(resample_images(padded, torch.tensor([shape]).float(), 14), expected)


def test_yolov1s_layers_start_cell_by_cell_but_connect_all():
    layer, x = CellwiseLinear(4, torch.ones(2, 3)), torch.zeros(4, 3)
    x[0] = x[2] = torch.tensor([1.0, 2, 3])
    y = layer(x.flatten()).view(4, 2)
    assert_close(y[0], y[2])
    assert not y[1].any()
    y[1].sum().backward()
    assert layer.weight.grad[2, :3].all()


def test_a_centres_gradient_is_that_of_the_cross_entropy():
    raw, wanted = torch.tensor([-2.0, 1.0, 0, 0], requires_grad=True), torch.tensor([0.3, 0.9])
    (squared,) = torch.autograd.grad((LogCoder().activate(raw)[:2] - wanted).square().sum() / 2, raw)
    (entropy,) = torch.autograd.grad(
        F.binary_cross_entropy_with_logits(raw[:2], wanted, reduction="sum"), raw
    )
    assert_close(squared, entropy)


def test_yolov2s_loss_and_its_pull_to_the_anchors():
    # One cell. The object is 32 x 16: IoU 0.8 with the first anchor, 0.67 with the second and 0.125 with the third.
    batch = make_batch([(32, 32)], [[(0, 8, 32, 24, 0)]])
    detector = tiny("yolov2", "model.anchor_sizes=[[32,20],[32,24],[4,8]]", "model.box_weight=0.5")
    outputs = blank_outputs(detector, batch)
    outputs.offsets[0, 2, 2] = LN2
    expected = {
        "class": LN3,
        "box": (2 - 0.5) * math.log(0.8) ** 2 / 2,
        "objectness": (5 * (0.8 - 0.5) ** 2 + 0.5**2) / 2,  # nothing for the second
        "anchor": 0.01 * LN2**2 / 2,
    }
    detector.images_seen += 12_799
    assert terms_of(detector, outputs, batch) == pytest.approx(expected, rel=1e-4)
    assert terms_of(detector, outputs, batch) == pytest.approx(expected | {"anchor": 0}, rel=1e-4)
    assert detector.state_dict()["images_seen"] == 12_801


def test_yolov3s_loss_with_two_labels_on_one_box():
    # 21 priors. The object's is 16 x 16 at stride 32; it covers 16 x 8 px of 32 x 32.
    batch = make_batch([(32, 32)], [[(8, 12, 24, 20, 0), (8, 12, 24, 20, 2)]])
    detector = tiny("yolov3", "model.anchor_sizes=[[2,2],[3,3],[16,16]]")
    outputs = blank_outputs(detector, batch)
    outputs.logits[:] = LN3
    for prior, height in ((0, 6), (1, 5)):  # predicted with IoU 0.75, which is ignored, and 0.625
        box = torch.tensor([8.0, 12, 24, 12 + height])
        outputs.offsets[0, prior] = detector.coder.encode(box.expand(21, 4), outputs.grid)[prior]
    expected = {
        "class": -2 * math.log(0.75) - math.log(0.25),
        "box": (2 - 1 / 8) * LN2**2 / 2,
        "objectness": 20 * LN2,
    }
    assert terms_of(detector, outputs, batch) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("images", [1, 2])
def test_yolov5s_loss_is_that_of_64_images(images):
    # Only the 32 x 32 anchor fits the centred 16 x 16 object, with a CIoU of 0.25.
    batch = make_batch([(32, 32)] * images, [[(8, 8, 24, 24, 0)]] * images)
    detector = tiny("yolov5", "model.anchor_sizes=[[2,2],[3,3],[32,32]]")
    outputs = blank_outputs(detector, batch)
    outputs.quality[:] = LN3
    background, positive = math.log(4), -0.25 * math.log(0.75) + 0.75 * math.log(4)
    means = {
        "class": 0.5 * (3 / 80) * LN2,
        "box": 0.05 * 0.75,
        "objectness": (32 / 640) ** 2 * (4 * background + 1 * background + 0.4 * positive),
    }
    assert terms_of(detector, outputs, batch) == pytest.approx(
        {k: 64 * v for k, v in means.items()}, rel=1e-4
    )


@pytest.mark.parametrize("loss", ["wordtree", "varifocal"])
def test_yolo9000_teaches_an_images_label_to_its_best_box_alone(loss):
    batch = make_batch([(32, 32)] * 2, [[], [(4, 4, 28, 28, 0)]])
    batch = replace(batch, targets=replace(batch.targets, image_labels=torch.tensor([2, -1])))
    detector = tiny("yolo9000", f"loss={loss}")
    outputs = blank_outputs(detector, batch)
    outputs.quality[0] = torch.tensor([-LN3, -LN3, 0])
    outputs.logits[0, :, 2] = torch.tensor([0, 2, -3])  # the last has the highest objectness, but not score
    outputs.offsets[:] += 0.1
    for tensor in outputs[:3]:
        tensor.requires_grad_()
    sum(detector.loss_terms(detector.match(outputs, batch.targets), batch).values()).backward()
    assert outputs.logits.grad[0].any(1).tolist() == [False, True, False]
    assert outputs.logits.grad[0, 1, 2] < 0
    assert outputs.quality.grad[0].tolist() == pytest.approx(
        [0, 5 * (0.25 - 0.3) * 0.25 * 0.75 / 2, 0], rel=1e-4
    )
    assert not outputs.offsets.grad[0].any()
    assert outputs.quality.grad[1].all()
