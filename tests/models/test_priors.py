import pytest
import torch

from detlab.models.dense.anchors import clustered, octave_shapes, shape_iou
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.priors import Priors
from tests.helpers import grid_of

STRIDES = [8, 16, 32, 64, 128]


def retinanet_priors(fitting="fixed", ratios=(0.5, 1, 2)):
    return Priors(STRIDES, octave_shapes(STRIDES, 4, 3, ratios), fitting)


def squares(*sides):
    return torch.tensor(sides, dtype=torch.float64).repeat_interleave(10)[:, None].expand(-1, 2)


def test_the_papers_anchors():
    priors = retinanet_priors()
    boxes = priors([torch.empty(1, 1, side, side) for side in (100, 50, 25, 13, 7)], (800, 800)).boxes
    assert len(boxes) == 120_087
    assert boxes[3].tolist() == [4 - 16, 4 - 16, 4 + 16, 4 + 16]
    assert boxes[9 + 3].tolist() == [12 - 16, 4 - 16, 12 + 16, 4 + 16]
    assert priors.shapes.prod(1).sqrt().max() == pytest.approx(512 * 2 ** (2 / 3))


def test_cells_go_row_by_row_on_a_map_that_is_not_square():
    grid = Priors([32], [torch.ones(1, 2)], spread_from=0)([torch.empty(1, 1, 2, 3)], (100, 60))
    assert grid.centres.tolist() == [[x, y] for y in (25, 75) for x in (10, 30, 50)]
    assert grid.cells[0].tolist() == [20, 50]


@pytest.mark.parametrize(
    ("fitting", "small", "first"), [("auto", 16, 16), ("auto", 3, 12), ("auto", 90, 32), ("fixed", 16, 32)]
)
def test_only_the_finest_level_reaches_down_to_small_objects(fitting, small, first):
    priors = retinanet_priors(fitting, ratios=[1])
    priors.fit(squares(small, 400), 512)
    sides = priors.shapes[:, 0].tolist()
    assert sides[:4] == pytest.approx([first * (64 / first) ** (i / 3) for i in range(4)], rel=1e-5)
    assert sides[3::3] == pytest.approx([64, 128, 256, 512])


def test_kmeans_finds_the_shapes_that_there_are():
    torch.manual_seed(0)
    shapes = torch.tensor([[10.0, 12], [20, 70], [90, 30], [300, 280]])
    sizes = (shapes.repeat(500, 1) * (1 + 0.05 * torch.randn(2000, 2)))[torch.randperm(2000)]
    assert shape_iou(clustered(sizes, 4), shapes).min() > 0.98


def test_kmeans_goes_by_overlap_so_that_large_boxes_do_not_take_all_the_anchors():
    assert clustered(squares(10, 30, 300, 350), 3)[:, 0].tolist() == pytest.approx([10, 30, 325])


def test_fitted_anchors_go_to_the_levels_by_size_even_from_fewer_objects():
    priors = retinanet_priors("kmeans")
    priors.fit(torch.tensor([[200.0, 100], [8, 9]]), 512)
    assert priors.state_dict()["shapes"][[0, -1]].tolist() == [[8, 9], [200, 100]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_zero_offsets_give_the_prior_in_every_precision(dtype):
    prior = [[1027.0, 603, 1043, 619]]
    assert DeltaCoder().decode(torch.zeros(1, 4, dtype=dtype), grid_of(prior)).tolist() == prior
