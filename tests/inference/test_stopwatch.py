import pytest
import torch

from detlab.inference.stopwatch import time_calls


def test_a_slow_first_call_and_a_hiccup_leave_fps_alone():
    now, durations = [0.0], iter([1.0, *[0.02] * 9, 0.3, *[0.02] * 200])

    def detect(_image):
        now[0] += next(durations)

    timing = time_calls(detect, ["a", "b"], torch.device("cpu"), clock=lambda: now[0])
    assert (timing.fps, timing.latency_ms) == pytest.approx((50, 20))
    assert timing.calls > 50
