"""DETR and RT-DETR. Their agreement with transformers is tested with the converters."""

from dataclasses import replace
from itertools import permutations

import pytest
import torch

from detlab.models.parts import build_detector
from detlab.models.query.denoising import noisy_queries
from detlab.models.query.matching import UNMATCHED, hungarian
from detlab.models.query.set_loss import Answers, Objects, as_corners
from detlab.ops.boxes import iou
from tests.device_waits import count_device_waits
from tests.helpers import assert_close, composed, make_batch
from tests.models.zoo import QUERY_MODELS, tiny

OBJECTS = [[(4, 6, 40, 50, 0), (30, 10, 60, 30, 2)], [], [(9, 9, 20, 60, 1)]]


def build(model, *overrides):
    torch.manual_seed(0)
    return build_detector(composed(*tiny(model), *overrides), 3)


@pytest.mark.parametrize(("model", "millions"), [("detr", 41), ("rtdetr", 20), ("rtdetr_r50", 42)])
def test_parameter_counts_are_the_papers(model, millions):
    with torch.device("meta"):
        detector = build_detector(composed(f"model={model}"), 80)
    assert sum(p.numel() for p in detector.parameters()) // 10**6 == millions


def test_matching_is_the_cheapest_and_passes_over_padding():
    costs = torch.rand(2, 2, 4, 5, generator=torch.Generator().manual_seed(0))
    valid = torch.tensor([[True, False, True, True], [False] * 4])
    queries = hungarian(costs, valid)
    assert (queries[:, ~valid] == UNMATCHED).all()
    for table, chosen in zip(costs[:, 0, valid[0]], queries[:, 0, valid[0]], strict=True):
        assert tuple(chosen.tolist()) == min(
            permutations(range(5), 3), key=lambda q: table[range(3), q].sum()
        )


def test_objects_past_the_queries_stay_unmatched_and_costs_need_not_be_finite():
    costs = torch.tensor([[5.0, torch.nan], [1, torch.inf], [9, 0]])
    assert hungarian(costs[None, None], torch.ones(1, 3, dtype=torch.bool)).flatten().tolist() == [
        UNMATCHED,
        0,
        1,
    ]


@pytest.mark.parametrize("model", QUERY_MODELS)
def test_a_step_reads_the_device_once(model, monkeypatch):
    reads, cpu = [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: reads.append(tensor.shape) or cpu(tensor))
    detector, batch = build(model), make_batch([(64, 64)] * 3, OBJECTS)
    with count_device_waits() as waits:
        sum(detector.loss(batch).values()).backward()
    assert (len(reads), waits) == (1, [])


def test_a_box_on_a_crowd_is_not_taken_for_background():
    batch = make_batch([(64, 64)], [[(0, 0, 32, 64, 0)]])
    crowd = replace(batch.targets, valid=~batch.targets.valid, ignore=batch.targets.valid)
    logits = torch.zeros(1, 1, 2, 4, requires_grad=True)
    boxes = torch.tensor([[[[0.2, 0.5, 0.2, 0.2], [0.8, 0.5, 0.2, 0.2]]]])
    build("detr").set_loss(Answers(logits, boxes), Objects.of(replace(batch, targets=crowd)))[
        "class"
    ].backward()
    assert logits.grad.any(-1).flatten().tolist() == [False, True]


def test_denoising_positives_lie_nearer_their_objects_than_negatives():
    torch.manual_seed(0)
    objects = Objects.of(make_batch([(640, 640)] * 3, [[(300, 300, 340, 360, 1)], [], OBJECTS[0]]))
    noisy = noisy_queries(objects, 100, 3)
    assert noisy.boxes.shape == (3, 200, 4)
    assert noisy.real.sum(1).tolist() == [100, 0, 200]
    moves = (as_corners(noisy.boxes[0]) - as_corners(objects.boxes[0, 0])).abs() / objects.boxes[
        0, 0, 2:
    ].repeat(2)
    positives = noisy.queries[0][noisy.queries[0] != UNMATCHED]
    assert (moves[positives] <= 0.501).all()
    assert iou(as_corners(noisy.boxes[0, positives + 100]), as_corners(objects.boxes[0, 0])).mean() < 0.3


def test_nothing_of_the_objects_reaches_the_ordinary_queries_or_another_group():
    detector, batch = build("rtdetr").eval(), make_batch([(64, 64)] * 3, OBJECTS)
    noisy = noisy_queries(Objects.of(batch), 4, 3)
    plain, first = detector(batch), detector(batch, noisy=noisy)
    ordinary = plain.logits.shape[2]
    assert_close(first.logits[:, :, :ordinary], plain.logits)
    second = detector(batch, noisy=noisy._replace(labels=(noisy.labels + (noisy.groups == 2)) % 3))
    changed = ((first.logits - second.logits)[-1, 0, ordinary:].abs() > 1e-5).any(-1)
    assert changed.tolist() == (noisy.groups == 2).tolist()


def test_the_decoders_loss_does_not_reach_the_selection():
    detector = build("rtdetr")
    answers = detector(make_batch([(64, 64)] * 3, OBJECTS))
    (answers.logits[1:].sum() + answers.boxes[1:].sum()).backward()
    for parameter in (*detector.selector.parameters(), *detector.selector_head.parameters()):
        assert parameter.grad is None or not parameter.grad.any()
