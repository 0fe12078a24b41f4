"""What a detector costs: parameters, arithmetic and time."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from detlab.data.pipeline.resize import Resize
from detlab.data.table import Annotations
from detlab.inference.examples import spread_rows
from detlab.inference.searcher import Searcher
from detlab.inference.stopwatch import describe_device, time_calls
from detlab.models.detector import Detector
from detlab.ops.fast_path import fast_path

IMAGES = 16


def measure_cost(
    detector: Detector, table: Annotations, resize: Resize, device: torch.device, half: torch.dtype | None
) -> dict[str, Any]:
    """`params`, `gflops` (two to a multiply-add, on an image of the median input size), `fps`, and how it was timed."""
    detect = Searcher(detector.to(device).eval().requires_grad_(False), resize, device, half)
    sizes = resize(table.sizes)
    rows = spread_rows(table, IMAGES)
    timing = time_calls(detect, [table.images.read(row, tuple(sizes[row])) for row in rows], device)

    return {
        **measure_size(detect, table),
        "fps": timing.fps,
        "latency_ms": timing.latency_ms,
        "timing": {
            "device": describe_device(device),
            "precision": str(half or torch.float32).removeprefix("torch."),
            "input_size": sizes[typical_row(sizes)].tolist(),
            "batch": 1,
            "score_threshold": detector.score_threshold,
            "p95_ms": timing.p95_ms,
            "calls": timing.calls,
        },
    }


def typical_row(sizes: NDArray[np.int64]) -> int:
    return int(np.argsort(sizes.prod(1), kind="stable")[len(sizes) // 2])


def measure_size(detect: Searcher, table: Annotations) -> dict[str, Any]:
    sizes = detect.resize(table.sizes)
    typical = typical_row(sizes)
    # The plain path, so that the count is the model's and not that of our shortcuts.
    with fast_path(False), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        detect(table.images.read(typical, tuple(sizes[typical]) if detect.search.is_plain else None))
    return {
        "params": sum(parameter.numel() for parameter in detect.detector.parameters()),
        "gflops": counter.get_total_flops() / 1e9,
    }
