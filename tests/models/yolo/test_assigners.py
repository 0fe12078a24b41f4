import torch

from detlab.models.dense.assigners.base import Guesses
from detlab.models.dense.assigners.responsible import ResponsibleAssigner
from detlab.models.dense.assigners.shape import ShapeAssigner
from detlab.models.dense.assigners.side_ratio import SideRatioAssigner
from detlab.models.dense.priors import Priors
from detlab.models.dense.yolo.v3 import COCO_ANCHORS
from tests.helpers import make_batch


def grid_of(strides, shapes):
    priors = Priors(strides, torch.tensor(shapes).chunk(len(strides)))
    return priors([torch.empty(1, 0, 128 // stride, 256 // stride) for stride in strides], (128, 256))


def learners(assigner, grid, objects, predicted=None):
    """(centre x, centre y, width, height, object) of each positive prior."""
    targets = make_batch([(128, 256)], [[(*box, 0) for box in objects]]).targets
    assigned = assigner(grid, targets, Guesses(lambda: predicted[None], None, 1))
    table = torch.cat([grid.centres, grid.sizes, assigned.objects.T], dim=1)
    return sorted(map(tuple, table[assigned.positive[0]].tolist()))


def around(x, y, width, height):
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def test_shape_picks_one_anchor_of_all_nine():
    grid = grid_of([8, 16, 32], COCO_ANCHORS)
    objects = [around(100, 50, 60, 44), around(32, 8, 10, 12)]  # the second lies on a corner of four cells
    assert learners(ShapeAssigner(), grid, objects) == [(36, 12, 10, 13, 1), (104, 56, 62, 45, 0)]


def test_an_anchor_that_two_objects_choose_takes_the_better_fit():
    objects = [around(40, 40, 20, 20), around(50, 50, 30, 30)]
    assert learners(ShapeAssigner(), grid_of([32], [(32, 32)]), objects) == [(48, 48, 32, 32, 1)]


def test_side_ratio_takes_the_cell_and_its_two_nearer_neighbours():
    grid = grid_of([32], [(11, 40), (10, 40), (40, 160)])  # ratios of 3.6, 4 and 4
    found = learners(SideRatioAssigner(), grid, [around(70, 58, 40, 40)])
    assert found == [(48, 48, 11, 40, 0), (80, 48, 11, 40, 0), (80, 80, 11, 40, 0)]


def test_side_ratio_gives_a_cell_to_its_own_object_first():
    objects = [around(70, 48, 32, 32), around(48, 48, 12, 12)]
    found = learners(SideRatioAssigner(), grid_of([32], [(32, 32)]), objects)
    assert found == [(48, 48, 32, 32, 1), (80, 48, 32, 32, 0)]


def test_the_box_that_overlaps_most_is_responsible_and_a_cell_takes_one_object():
    grid = grid_of([64], [(1, 1), (2, 2)])  # the sizes only tell the two apart
    predicted = torch.tensor([around(96, 32, 60, 60), around(96, 32, 20, 20)]).repeat(8, 1)
    small, large = around(96, 32, 24, 24), around(90, 30, 50, 50)
    assert learners(ResponsibleAssigner(), grid, [small, large], predicted) == [(96, 32, 2, 2, 0)]
    assert learners(ResponsibleAssigner(), grid, [large, small], predicted) == [(96, 32, 1, 1, 0)]
    far = around(220, 100, 10, 10)  # neither overlaps it, and the smaller is nearer
    assert learners(ResponsibleAssigner(), grid, [far], predicted) == [(224, 96, 2, 2, 0)]
