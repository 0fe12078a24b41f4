"""The one protocol behind every FPS figure.

Real images, one at a time, from decoded pixels on the host to final detections on the host: resizing, transfer,
network and NMS included. The first calls are thrown away, the device is waited for, and FPS comes from the median.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import torch

WARM_UP_CALLS = 3
MIN_CALLS, MAX_CALLS = 5, 100
ENOUGH_SECONDS = 1.5


@dataclass(frozen=True)
class Timing:
    latency_ms: float  # the median
    p95_ms: float
    calls: int

    @property
    def fps(self) -> float:
        return 1000 / self.latency_ms


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{torch.cpu.get_capabilities()['cpu_name']}, {threads} thread{'s' * (threads > 1)}"


def time_calls[Input](
    function: Callable[[Input], object],
    inputs: Sequence[Input],
    device: torch.device,
    clock: Callable[[], float] = time.perf_counter,
    least_calls: int = MIN_CALLS,
) -> Timing:
    def seconds_for(item: Input) -> float:
        synchronize(device)
        start = clock()
        function(item)
        synchronize(device)
        return clock() - start

    items = cycle(inputs)
    for _ in range(WARM_UP_CALLS):
        seconds_for(next(items))
    seconds: list[float] = []
    while len(seconds) < least_calls or (len(seconds) < MAX_CALLS and sum(seconds) < ENOUGH_SECONDS):
        seconds.append(seconds_for(next(items)))
    median, p95 = np.percentile(seconds, [50, 95])
    return Timing(1000 * float(median), 1000 * float(p95), len(seconds))
