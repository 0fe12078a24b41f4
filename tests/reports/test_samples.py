import numpy as np

from detlab.data.drawing import class_colour
from detlab.reports.samples import draw_samples, sample_rows
from tests.evaluation.cases import found, table

BOX = (10, 50, 60, 100)


def classes_drawn(picture):
    """The labels whose colour appears in the left half, and in the right."""
    halves = np.array_split(np.asarray(picture), 2, axis=1)
    return [[label for label in range(3) if (half == class_colour(label)).all(2).any()] for half in halves]


def test_rows_are_spread_over_images_with_objects_first():
    truth = table([(row, 0, *BOX) for row in range(1, 7)], images=8)
    assert sample_rows(truth, 3) == [1, 3, 5]
    assert sample_rows(truth, 99) == [1, 2, 3, 4, 5, 6, 0, 7]


def test_a_timid_hit_is_shown_and_a_weaker_guess_is_not():
    truth = table([(0, 0, *BOX)])
    [picture] = draw_samples(truth, found([(0, 0, *BOX, 0.02), (0, 1, 100, 100, 150, 150, 0.01)]), [0])
    assert classes_drawn(picture) == [[0], [0]]
    assert max(picture.size) < 1100


def test_a_model_that_finds_nothing_shows_its_best_guess():
    truth = table([(0, 0, *BOX)])
    assert classes_drawn(draw_samples(truth, found([(0, 2, *BOX, 0.01)]), [0])[0]) == [[0], [2]]
    assert classes_drawn(draw_samples(truth, found([]), [0])[0]) == [[0], []]
