import pytest

from detlab.reports.scatter import Point, scatter_chart


def test_the_axes_close_in_on_the_points_and_their_spread():
    chart = scatter_chart([Point(31, 0.52, 0.02, ["a"]), Point(58, 0.58, 0, ["b"])], "FPS", "mAP")
    assert [text for _, text in chart.x.ticks] == ["25", "30", "35", "40", "45", "50", "55", "60"]
    assert (chart.y.low, chart.y.high) == pytest.approx((0.48, 0.6))
    assert chart.dots[0].whisker == (chart.y.pixel(0.5), chart.y.pixel(0.54))


def test_speeds_far_apart_get_a_logarithmic_axis():
    chart = scatter_chart([Point(x, 0.5, 0, []) for x in (1, 10, 100)], "FPS", "mAP")
    first, middle, last = (dot.x for dot in chart.dots)
    assert middle - first == pytest.approx(last - middle, abs=0.2)
    assert [text for _, text in chart.x.ticks] == ["1", "2", "5", "10", "20", "50", "100"]


def test_a_label_without_room_gives_way_to_a_shorter_one():
    chart = scatter_chart([Point(10, 0.5, 0, ["x" * 200, "#1"])], "FPS", "mAP")
    assert chart.dots[0].label == "#1"
