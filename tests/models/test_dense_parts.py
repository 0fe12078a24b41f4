from dataclasses import replace

import pytest
import torch
from torchvision.ops import generalized_box_iou_loss, sigmoid_focal_loss

from detlab.models.dense.assigners import IoUAssigner
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.priors import Anchors
from detlab.models.losses.box import GIoULoss
from detlab.models.losses.focal import FocalLoss
from detlab.ops.fast_path import fast_path
from detlab.structures import BACKGROUND
from tests.helpers import assert_close, make_batch

STRIDES = [8, 16, 32, 64, 128]


def anchor_sides(anchors):
    return anchors.shapes.prod(-1).sqrt()


def test_the_papers_anchors():
    anchors = Anchors(STRIDES, 4, 3, [0.5, 1, 2])
    maps = [torch.empty(1, 1, side, side) for side in (100, 50, 25, 13, 7)]
    boxes = torch.cat(anchors(maps, (800, 800)))
    assert len(boxes) == 120_087
    assert boxes[3].tolist() == [4 - 16, 4 - 16, 4 + 16, 4 + 16]
    assert boxes[9 + 3].tolist() == [12 - 16, 4 - 16, 12 + 16, 4 + 16]
    assert anchor_sides(anchors).max() == pytest.approx(512 * 2 ** (2 / 3))


@pytest.mark.parametrize(
    ("scale", "small", "large", "first"),
    [("auto", 16, 80, 16), ("auto", 3, 80, 12), ("auto", 90, 400, 32), (4, 16, 80, 32)],
)
def test_anchors_shrink_to_small_objects_only_on_auto(scale, small, large, first):
    anchors = Anchors(STRIDES, scale, 3, [1])
    anchors.fit(torch.tensor([[small, small]] * 10 + [[large, large]] * 10).double())
    assert anchor_sides(anchors)[:, 0].tolist() == pytest.approx([first * 2**level for level in range(5)])


def test_shrunk_anchors_still_reach_large_objects():
    anchors = Anchors(STRIDES, "auto", 3, [1])
    anchors.fit(torch.tensor([[8.0, 8.0]] * 10 + [[900.0, 900.0]] * 10))
    assert anchor_sides(anchors).min() == pytest.approx(12)
    assert (anchor_sides(anchors).max() / 900) ** 2 > 0.5


def test_assignment_by_overlap():
    priors = torch.tensor(
        [[0, 0, 10, 10], [0, 0, 10, 22], [0, 0, 10, 30], [50, 50, 90, 90], [200, 0, 210, 10.0]]
    )
    targets = make_batch(
        [(8, 8)] * 2, [[(0, 0, 10, 10, 0), (60, 60, 64, 64, 1), (500, 500, 510, 510, 1)], []]
    ).targets
    assigned = IoUAssigner(0.5, 0.4)(priors, targets)
    # IoU 1, between the thresholds, below them, the best that a small object has, and none at all.
    assert assigned.positive.tolist() == [[True, False, False, True, False], [False] * 5]
    assert assigned.weights.tolist() == [[1, 0, 1, 1, 1], [1] * 5]
    assert assigned.objects[0, [0, 3]].tolist() == [0, 1]


def test_priors_inside_a_crowd_are_neither_object_nor_background():
    priors = torch.tensor([[10, 10, 20, 20], [0, 0, 100, 100], [95, 0, 125, 30.0]])
    targets = make_batch([(8, 8)], [[(0, 0, 100, 100, 0)]]).targets
    assigned = IoUAssigner(0.5, 0.4)(priors, replace(targets, valid=~targets.valid, ignore=targets.valid))
    assert not assigned.positive.any()
    assert assigned.weights.tolist() == [[0, 0, 1]]


def test_many_objects_each_find_their_prior():
    starts = torch.cartesian_prod(torch.arange(40.0), torch.arange(40.0)) * 20
    priors = torch.cat([starts, starts + 16], 1)
    targets = make_batch([(8, 8)], [[(*box, 0) for box in priors.flip(0).tolist()]]).targets
    assert IoUAssigner(0.5, 0.4)(priors, targets).objects[0].tolist() == list(reversed(range(1600)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_zero_offsets_give_the_prior_in_every_precision(dtype):
    prior = torch.tensor([[1027.0, 603, 1043, 619]])
    assert DeltaCoder().decode(torch.zeros(1, 4, dtype=dtype), prior).tolist() == prior.tolist()


def test_giou_equals_torchvisions_and_stays_finite_on_half_precision_offsets():
    torch.manual_seed(0)
    priors = torch.tensor([[0.0, 0, 300, 300]]).expand(20, 4)
    predicted, true = (DeltaCoder().decode(torch.randn(20, 4).half(), priors) for _ in range(2))
    assert_close(GIoULoss(weight=1)(predicted, true), generalized_box_iou_loss(predicted, true))


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize(("alpha", "gamma"), [(0.25, 2), (0.5, 0), (0.75, 1.5)])
def test_focal_loss_equals_torchvisions(fast, alpha, gamma):
    torch.manual_seed(0)
    logits = (4 * torch.randn(2, 30_000, 3)).requires_grad_()
    labels, weights = torch.randint(BACKGROUND, 3, (2, 30_000)), torch.rand(2, 30_000).round()
    one_hot = (labels[..., None] == torch.arange(3)).float()
    expected = (sigmoid_focal_loss(logits, one_hot, alpha, gamma).sum(-1) * weights).sum(1)
    with fast_path(fast):
        actual = FocalLoss(3, alpha=alpha, gamma=gamma)(logits, labels, weights)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(loss.sum(), logits)[0] for loss in (actual, expected)))


@pytest.mark.parametrize("fast", [True, False])
def test_focal_loss_has_finite_gradients_at_saturated_logits(fast):
    logits = torch.tensor([[[-200.0, 200], [200, -200]]], requires_grad=True)
    with fast_path(fast):
        FocalLoss(2, gamma=0.5)(logits, torch.tensor([[0, 0]]), torch.ones(1, 2)).sum().backward()
    assert logits.grad.flatten().tolist() == pytest.approx([-0.25, 0.75, 0, 0], abs=1e-6)
