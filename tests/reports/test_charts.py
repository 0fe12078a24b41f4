import numpy as np
import pytest

from detlab.reports.charts import Axis, Series, line_chart


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([0.3, 1], "0 0.2 0.4 0.6 0.8 1"),
        ([0.3], "0 0.05 0.1 0.15 0.2 0.25 0.3"),
        ([2300, np.inf], "0 500 1,000 1,500 2,000 2,500"),
        ([-3, 4], "-4 -2 0 2 4"),
        ([], "0 0.2 0.4 0.6 0.8 1"),
    ],
)
def test_an_axis_has_round_ticks_around_its_values(values, ticks):
    assert " ".join(text for _, text in Axis.around(values, "x", 0, 100).ticks) == ticks


def test_a_line_runs_from_corner_to_corner_and_skips_what_is_not_a_number():
    chart = line_chart([Series("loss", [0, 5, 10], [1, np.nan, 0])], "step", "loss")
    assert chart.lines[0].points == [(chart.x.start, chart.y.end), (chart.x.end, chart.y.start)]
