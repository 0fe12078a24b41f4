import math

import pytest
import torch
import torch.nn.functional as F
from torchvision import ops

from detlab.errors import MeaninglessCombination
from detlab.models.losses import box
from detlab.models.losses.classification import ClassTargets
from detlab.models.losses.cross_entropy import CrossEntropy
from detlab.models.losses.focal import FocalLoss, QualityFocalLoss, VarifocalLoss
from detlab.models.losses.sigmoid import BinaryCrossEntropy
from detlab.ops.fast_path import fast_path
from detlab.structures import BACKGROUND
from tests.helpers import assert_close


def entropy(logits, wanted):
    return F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")


# Each loss beside its paper's equation, in the logits x, the one-hot y and the quality q.
EQUATIONS = {
    "focal": (FocalLoss(3, True), lambda x, y, q: ops.sigmoid_focal_loss(x, y, 0.25, 2)),
    "focal 1.5": (
        FocalLoss(3, True, alpha=0.75, gamma=1.5),
        lambda x, y, q: ops.sigmoid_focal_loss(x, y, 0.75, 1.5),
    ),
    "no alpha": (FocalLoss(3, True, alpha=None), lambda x, y, q: ops.sigmoid_focal_loss(x, y, -1, 2)),
    "bce": (BinaryCrossEntropy(3, True), lambda x, y, q: entropy(x, y)),
    "quality": (QualityFocalLoss(3, True), lambda x, y, q: (y * q - x.sigmoid()) ** 2 * entropy(x, y * q)),
    "varifocal": (
        VarifocalLoss(3, True),
        lambda x, y, q: (y * q + (1 - y) * 0.75 * x.sigmoid() ** 2) * entropy(x, y * q),
    ),
}


@pytest.mark.parametrize("route", ["fast", "plain", "heat"])
@pytest.mark.parametrize("name", EQUATIONS)
def test_sigmoid_losses_equal_their_equations(name, route):
    torch.manual_seed(0)
    loss, equation = EQUATIONS[name]
    logits = (4 * torch.randn(2, 30_000, 3)).requires_grad_()
    labels, (weights, quality) = torch.randint(BACKGROUND, 3, (2, 30_000)), torch.rand(2, 2, 30_000)
    one_hot = (labels[..., None] == torch.arange(3)).float()
    expected = (equation(logits, one_hot, quality[..., None]).sum(-1) * weights).sum(1)
    with fast_path(route == "fast"):
        actual = loss(logits, ClassTargets(labels, weights, quality, one_hot if route == "heat" else None))
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(sums.sum(), logits)[0] for sums in (actual, expected)))


@pytest.mark.parametrize("fast", [True, False])
def test_focal_loss_has_finite_gradients_at_saturated_logits(fast):
    logits = torch.tensor([[[-200.0, 200], [200, -200]]], requires_grad=True)
    with fast_path(fast):
        FocalLoss(2, True, gamma=0.5)(
            logits, ClassTargets(torch.tensor([[0, 0]]), torch.ones(1, 2))
        ).sum().backward()
    assert logits.grad.flatten().tolist() == pytest.approx([-0.25, 0.75, 0, 0], abs=1e-6)


def test_the_loss_decides_the_columns_and_their_starting_scores():
    for loss, columns, score in [
        (FocalLoss(4, True), 4, 0.01),
        (BinaryCrossEntropy(4, False), 4, 0.2),
        (CrossEntropy(4, True), 5, 0.05 / 4),
        (CrossEntropy(4, False), 4, 0.25),
    ]:
        assert len(loss.initial_bias()) == columns
        assert loss.scores(loss.initial_bias()).tolist() == pytest.approx([score] * 4)


@pytest.mark.parametrize(("ratio", "with_one", "with_none"), [("auto", 3, 3), (1, 1, 1), ("all", 4, 5)])
def test_only_the_hardest_negatives_count(ratio, with_one, with_none):
    object_logits = torch.tensor([-2.0, 1, 9, 3, -1, 2]).expand(2, 6)
    logits = torch.stack([torch.zeros(2, 6), object_logits], dim=-1)
    labels = torch.tensor([[0, *[BACKGROUND] * 5], [BACKGROUND] * 6])
    weights = torch.tensor([1.0, 1, 0, 1, 1, 1]).expand(2, 6)
    costs = [math.log(1 + math.exp(x)) for x in (3, 2, 1, -1, -2)]
    sums = CrossEntropy(1, True, negatives_per_positive=ratio)(logits, ClassTargets(labels, weights))
    assert sums.tolist() == pytest.approx([costs[1] + sum(costs[:with_one]), sum(costs[:with_none])])


def test_mining_is_refused_where_objectness_learns_the_background():
    with pytest.raises(MeaninglessCombination, match="negatives_per_positive"):
        CrossEntropy(3, False, negatives_per_positive=2)


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        (box.IoULoss, lambda a, b: 1 - ops.box_iou(a, b).diagonal()),
        (box.GIoULoss, ops.generalized_box_iou_loss),
        (box.DIoULoss, ops.distance_box_iou_loss),
        (box.CIoULoss, ops.complete_box_iou_loss),
        (box.L2Loss, lambda a, b: F.mse_loss(a, b, reduction="none").sum(1)),
    ],
)
def test_box_losses_equal_torchvisions(loss, reference):
    torch.manual_seed(0)
    predicted, true = (300 * torch.rand(2, 50, 2, 2)).cumsum(2).flatten(2)
    predicted.requires_grad_()
    actual, expected = loss(weight=1)(predicted, true), reference(predicted, true)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(terms.sum(), predicted)[0] for terms in (actual, expected)))


@pytest.mark.parametrize("loss", [box.IoULoss, box.GIoULoss, box.DIoULoss, box.CIoULoss])
def test_a_point_and_a_perfect_box_have_finite_gradients(loss):
    predicted = torch.tensor([[5.0, 5, 5, 5], [0, 0, 300, 300]], requires_grad=True)
    terms = loss()(predicted, torch.tensor([0.0, 0, 300, 300]))
    terms.sum().backward()
    assert terms[1].item() == pytest.approx(0, abs=1e-6)
    assert predicted.grad.isfinite().all()
