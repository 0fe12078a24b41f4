import numpy as np
import pytest
from PIL import Image

from detlab.data.drawing import BACKGROUND, class_colour, contact_sheet, draw_boxes, place_tag


@pytest.mark.parametrize(("side", "drawn", "line"), [(128, 384, 2), (640, 640, 2), (4000, 4000, 10)])
def test_lines_suit_the_size_of_the_image(side, drawn, line):
    image = np.zeros((side, side, 3), np.uint8)
    picture = draw_boxes(image, np.array([[1, 1, 3, 3]]) * side / 4, np.array([1]), ["cat", "dog"])
    assert picture.size == (drawn, drawn)
    across = np.asarray(picture)[drawn // 2]
    assert np.flatnonzero(across.any(1))[:line].tolist() == list(range(drawn // 4, drawn // 4 + line))
    assert (across == class_colour(1)).all(1).sum() == 2 * line
    assert not image.any()


def test_any_name_and_any_box_can_be_drawn():
    names = ["猫", "قطة", "кот\n🐈", "", "\0\ud800" + "long" * 500]
    boxes = np.array([[50, 50, 10, 10], [np.nan, 0, 5, 5], [-1e30, 5, 1e30, 9], [7, 7, 7, 7], [90, 0, 99, 9]])
    picture = draw_boxes(np.zeros((100, 100, 3), np.uint8), boxes, np.arange(5), names, np.linspace(0, 1, 5))
    assert picture.getpixel((40, 150)) == class_colour(0)


def test_names_make_way_for_each_other():
    taken = []
    tags = [place_tag((90, 50, 99, 80), 30, 10, 100, taken) for _ in range(3)]
    assert tags == [(70, 40, 100, 50), (70, 50, 100, 60), None]


def test_a_sheet_centres_each_picture_in_its_cell():
    sheet = contact_sheet([Image.new("RGB", (40, 40), "red")] * 3 + [Image.new("RGB", (10, 40), "blue")])
    assert sheet.size == (98, 98)
    assert [sheet.getpixel(point) for point in ((6, 6), (72, 72), (55, 72))] == [
        (255, 0, 0),
        (0, 0, 255),
        BACKGROUND,
    ]
