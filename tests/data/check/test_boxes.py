from dataclasses import replace

import numpy as np
import pytest

from detlab.data.check.boxes import box_faults, warn_of_labels
from detlab.data.pipeline.resize import Resize
from tests.evaluation.cases import table

AS_IS = Resize(320)  # the images are 320x240
GOOD = (0, 0, 100, 100, 200, 200)


def problems(truth, resize=AS_IS):
    return [problem for fault in box_faults(truth, resize) for problem in fault.problems()]


@pytest.mark.parametrize(
    ("box", "kind", "words"),
    [
        ((10, 10, 10, 15), "broken_box", "no width or no height"),
        ((10, 10, 6, 15), "broken_box", "ends before it starts"),
        ((50, 50, 10, 10), "broken_box", "ends before it starts"),
        ((10, 240, 50, 300), "broken_box", "lies outside the 320x240 image"),
        ((-1e30, -1e30, -1e29, 1e30), "broken_box", "lies outside"),
        ((0.2, 0.3, 0.6, 0.8), "vanishing_box", "0.4x0.5 pixels at data.size=320"),
        ((319.5, 10, 400, 50), "vanishing_box", "0.5x40 pixels"),
        ((300, 10, 330, 50), "clipped_box", "leaves the 320x240 image"),
        ((10, -2, 50, 50), "clipped_box", "would clip it"),
        ((10, 10, 13, 50), "small_object", "3x40 pixels"),
        (GOOD[2:], "repeated_box", "is also labelled 'cat'"),
    ],
)
def test_a_faulty_box_beside_good_ones(box, kind, words):
    (problem,) = problems(table([GOOD, (2, *GOOD[1:]), (2, 1, *box), (3, *GOOD[1:])]))
    assert (problem.kind, problem.file) == (kind, "2.jpg")
    assert problem.message.startswith("In 2.jpg, the 'dog' box [")
    assert words in problem.message


def test_a_pixel_of_rounding_and_an_empty_table_are_no_problems():
    assert not problems(table([(0, 0, -1, -1, 321, 241)]))
    assert not problems(table([]))


def test_small_means_small_at_the_input():
    truth = table([(0, 0, 10, 10, 16, 50)])
    kinds = [[problem.kind for problem in problems(truth, Resize(size))] for size in (320, 160, 32)]
    assert kinds == [[], ["small_object"], ["vanishing_box"]]


def test_an_image_is_named_once_for_each_kind():
    (problem,) = problems(table([GOOD] * 4))
    assert problem.message.endswith(
        "is there twice, so a model that finds it once misses one (2 more in this image)."
    )


def test_open_images_may_give_one_object_two_classes():
    truth = table([GOOD, (0, 1, *GOOD[2:]), GOOD], protocol="open_images")
    assert [fault.objects.tolist() for fault in box_faults(truth, AS_IS)] == [[2]]


def random_table(seed, corners):
    rng = np.random.default_rng(seed)
    images = np.sort(rng.integers(0, 20, 600))
    return table(np.column_stack([images, rng.integers(0, 3, 600), corners(rng)]))


def test_repeats_are_those_that_a_set_finds():
    truth = random_table(0, lambda rng: rng.integers(0, 3, (600, 4)) + np.array([0, 0, 50, 50]))
    rows = list(zip(truth.image_of_each_object().tolist(), map(tuple, truth.boxes.tolist()), strict=True))
    (fault,) = box_faults(truth, AS_IS)
    assert fault.objects.tolist() == [index for index, row in enumerate(rows) if row in rows[:index]]


def test_the_boxes_said_to_be_dropped_are_those_that_training_drops():
    from detlab.data.pipeline.samples import collate, load_sample

    truth, resize = random_table(1, lambda rng: rng.uniform(-50, 350, (600, 4))), Resize(32)
    batch = collate(
        [load_sample(truth, row, *resize(truth.sizes[row]).tolist()) for row in range(len(truth))]
    )
    dropped = [f.objects for f in box_faults(truth, resize) if f.kind in ("broken_box", "vanishing_box")]
    kept = np.delete(truth.image_of_each_object(), np.concatenate(dropped))
    assert len(dropped) == 2
    assert np.bincount(kept, minlength=len(truth)).tolist() == batch.targets.valid.sum(1).tolist()


def test_before_training_each_kind_gets_one_line_and_no_image_is_read(caplog):
    flat = (0, 10, 10, 10, 50)
    train = table([GOOD, (1, *flat), (2, *flat), (2, 1, 300, 10, 330, 50)])
    val = table([GOOD, (0, *flat)])
    names_only = type("Names", (), {"name": lambda _, index: f"{index}.jpg"})()
    warn_of_labels(replace(train, images=names_only), replace(val, images=names_only), AS_IS)
    assert caplog.messages == [
        "In 1.jpg, the 'cat' box [10, 10, 10, 50] has no width or no height, so training would drop it "
        "(broken_box: 2 in training and 1 in validation; `detlab check` lists them).",
        "In 2.jpg, the 'dog' box [300, 10, 330, 50] leaves the 320x240 image, so training would clip it "
        "(clipped_box: 1 in training; `detlab check` lists them).",
        "1 of the classes, such as 'dog', have no boxes in validation, so they are not scored.",
    ]


def test_clean_labels_get_no_warning(caplog):
    warn_of_labels(table([GOOD]), table([GOOD]), AS_IS)
    assert not caplog.messages
