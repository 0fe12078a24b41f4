from dataclasses import replace

import pytest
import torch

from detlab.errors import DetlabError
from detlab.models.dense.assigners.atss import ATSSAssigner
from detlab.models.dense.assigners.base import Guesses, in_ignored_region
from detlab.models.dense.assigners.centre import CentreAssigner
from detlab.models.dense.assigners.iou import IoUAssigner
from detlab.models.dense.assigners.task_aligned import TaskAlignedAssigner
from detlab.models.dense.priors import Priors
from tests.helpers import grid_of, make_batch


def targets_of(*images):
    return make_batch([(8, 8)] * len(images), images).targets


def points(side):
    strides = [8, 16, 32, 64, 128]
    priors = Priors(strides, [torch.full((1, 2), 8 * stride) for stride in strides])
    return priors([torch.empty(1, 1, side // stride, side // stride) for stride in strides], (side, side))


def test_assignment_by_overlap():
    grid = grid_of([[0, 0, 10, 10], [0, 0, 10, 22], [0, 0, 10, 30], [50, 50, 90, 90], [200, 0, 210, 10]])
    targets = targets_of([(0, 0, 10, 10, 0), (60, 60, 64, 64, 1), (500, 500, 510, 510, 1)], [])
    assigned = IoUAssigner()(grid, targets, None)
    # IoU 1, between the thresholds, below them, the best that a small object has, and none at all.
    assert assigned.positive.tolist() == [[True, False, False, True, False], [False] * 5]
    assert (assigned.ignored & ~assigned.positive).nonzero().tolist() == [[0, 1]]
    assert assigned.objects[0, [0, 3]].tolist() == [0, 1]


@pytest.mark.parametrize(("best_prior", "learned"), [("kept", 0), ("claimed", 1)])
def test_an_objects_best_prior_may_suit_another_object_better(best_prior, learned):
    grid, targets = (
        grid_of([[0, 0, 20, 20], [0, 0, 20, 24]]),
        targets_of([(0, 0, 20, 24, 0), (0, 0, 5, 5, 0)]),
    )
    assert IoUAssigner(best_prior=best_prior)(grid, targets, None).objects.tolist() == [[learned, 0]]


def test_a_small_object_gets_its_best_few_priors_but_none_that_barely_see_it():
    grid = grid_of([[0, 0, 20, side] for side in (20, 22, 30, 35, 50)])
    for least, count in [(1, 1), (3, 3), (9, 4)]:
        for best_prior in ("kept", "claimed"):
            assigner = IoUAssigner(min_priors=least, best_prior=best_prior)
            positive = assigner(grid, targets_of([(0, 0, 10, 10, 0)], []), None).positive
            assert positive.tolist() == [[row < count for row in range(5)], [False] * 5]


def test_an_objects_best_prior_is_not_lost_to_anothers_next_best():
    grid, targets = (
        grid_of([[0, 0, 20, 20], [0, 0, 20, 24]]),
        targets_of([(0, 0, 20, 24, 0), (0, 0, 5, 5, 0)]),
    )
    assert IoUAssigner(best_prior="claimed", min_priors=9)(grid, targets, None).objects.tolist() == [[1, 0]]


def test_thresholds_the_wrong_way_round_are_refused():
    with pytest.raises(DetlabError, match=r"negative_iou=0\.6 lies above"):
        IoUAssigner(negative_iou=0.6)


def test_priors_centred_on_a_crowd_are_neither_object_nor_background():
    grid, targets = (
        grid_of([[10, 10, 20, 20], [0, 0, 100, 100], [95, 0, 125, 30]]),
        targets_of([(0, 0, 100, 100, 0)]),
    )
    crowd = replace(targets, valid=~targets.valid, ignore=targets.valid)
    assert not IoUAssigner()(grid, crowd, None).positive.any()
    assert in_ignored_region(grid, crowd).tolist() == [[True, True, False]]
    assert not in_ignored_region(grid, targets).any()


def test_many_objects_each_find_their_prior():
    starts = torch.cartesian_prod(torch.arange(40.0), torch.arange(40.0)) * 20
    priors = torch.cat([starts, starts + 16], 1)
    targets = targets_of([(*box, 0) for box in priors.flip(0).tolist()])
    assert IoUAssigner()(grid_of(priors), targets, None).objects[0].tolist() == list(reversed(range(1600)))


@pytest.mark.parametrize(("side", "level"), [(40, 0), (170, 1), (340, 2), (680, 3), (1400, 4)])
def test_fcos_splits_the_levels_at_64_128_256_and_512(side, level):
    grid, low, high = points(1536), 768 - side / 2, 768 + side / 2
    positive = CentreAssigner()(grid, targets_of([(low, low, high, high, 0)]), None).positive[0]
    assert grid.levels[positive].tolist() == [level] * 4


def test_fcos_samples_centres_and_the_smallest_object_wins():
    grid, targets = points(128), targets_of([(12, 12, 76, 76, 0), (28, 28, 60, 60, 0)])
    sampled, whole = (CentreAssigner(radius=radius)(grid, targets, None) for radius in (1.5, None))
    assert sampled.objects[sampled.positive].tolist() == [1] * 9
    assert whole.objects[whole.positive].bincount().tolist() == [49 - 9, 9]


def test_atss_takes_the_near_priors_above_the_mean_and_a_deviation():
    # IoUs 1, 0.5, 0.25, 0.25 and 0.1 have a mean of 0.42 and a deviation of 0.355. The last prior is too far to count.
    boxes = [[0, 0, 20, 20], [5, 0, 15, 20], [5, 5, 15, 15], [4, 5, 14, 15], [9, 0, 11, 20], [2, 0, 22, 20]]
    assigned = ATSSAssigner(cells_per_level=5)(grid_of(boxes), targets_of([(0, 0, 20, 20, 0)], []), None)
    assert assigned.positive.nonzero().tolist() == [[0, 0]]


def test_task_alignment_ranks_by_score_and_iou_and_scales_to_the_best_iou():
    grid = grid_of([[x, 5, x + 2, 7] for x in (1, 3, 5, 30)])
    boxes = torch.tensor([[[0, 0, 10, 8], [0, 0, 10, 5], [0, 0, 10, 9], [0, 0, 10, 10.0]]])
    scores = torch.tensor([[[0.9, 0.5], [0.9, 0.8], [0.9, 0.01], [0.9, 0.9]]])
    guesses = Guesses(lambda: boxes, lambda: scores, 2)
    assigned = TaskAlignedAssigner(priors_per_object=2)(grid, targets_of([(0, 0, 10, 10, 1)]), guesses)
    assert assigned.positive.tolist() == [[True, True, False, False]]
    assert assigned.quality[0].tolist() == pytest.approx([0.8, 0.8 * (0.8 * 0.5**6) / (0.5 * 0.8**6), 0, 0])
