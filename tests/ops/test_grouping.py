import numpy as np
import pytest
import torch

from detlab.ops.boxes import iou
from detlab.ops.grouping import EnclosedContours, HierarchicalGrouping, ranked

FINDERS = [HierarchicalGrouping(100, (50, 100)), EnclosedContours(100, 50, 100)]


@pytest.mark.parametrize("finder", FINDERS)
def test_a_plain_object_is_found_in_the_pixels_of_an_image_that_was_shrunk_and_again_the_same(finder):
    image = np.full((150, 200, 3), 40, np.uint8)
    image[30:110, 90:170] = (200, 40, 40)
    boxes = finder(image)
    assert iou(torch.tensor(boxes[:10]).float(), torch.tensor([90.0, 30, 170, 110])).max() > 0.75
    assert np.array_equal(finder(image), boxes)


@pytest.mark.parametrize("finder", FINDERS)
@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (40, 3), (64, 64)])
def test_a_blank_or_thin_image_gives_at_most_boxes_inside_it(finder, shape):
    boxes = finder(np.zeros((*shape, 3), np.uint8))
    assert ((boxes >= 0) & (boxes <= np.tile(shape[::-1], 2))).all()


def test_the_ranking_favours_the_top_of_the_hierarchy_without_following_it():
    sides = ranked(np.array([(0, 0, side, side) for side in range(1, 1001)]))[:, 2]
    assert np.median(sides[:100]) > 800
    assert sides[:100].min() < 500


def test_edge_boxes_discount_a_contour_that_crosses_the_border():
    image = np.full((100, 100, 3), 40, np.uint8)
    image[10:40, 10:40] = image[70:, :] = 200  # a square, and a horizon as strong and longer
    assert FINDERS[1](image)[0, 3] < 60
