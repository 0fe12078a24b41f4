"""The shapes of a class's windows, from its training boxes."""

import math
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

type ShapeCount = PositiveInt | Literal["auto"]

MIN_EXAMPLES = 5  # for a window
AUTO_EXAMPLES, MOST_AUTO = 20, 3
SERVED_RATIO = 2.0  # one window serves objects whose aspects differ by up to this factor
MOST_OBLONG = 6.0


def log_aspects(sizes: Tensor) -> Tensor:
    return (sizes[..., 0] / sizes[..., 1]).log()


def unit_shapes(sizes: Tensor, count: ShapeCount) -> Tensor:
    """Widths and heights [M, 2] -> [count, 2] of area 1: the medians of equal groups by aspect, as in DPM."""
    aspects = log_aspects(sizes.float()).sort().values
    if count == "auto":
        spread = float(aspects[-1 - len(aspects) // 20] - aspects[len(aspects) // 20])
        count = max(
            1, min(math.ceil(spread / math.log(SERVED_RATIO)), len(aspects) // AUTO_EXAMPLES, MOST_AUTO)
        )
    medians = aspects[((torch.arange(count) + 0.5) * len(aspects) / count).long()]
    stretch = (medians.clamp(-math.log(MOST_OBLONG), math.log(MOST_OBLONG)) / 2).exp()
    return torch.stack([stretch, 1 / stretch], 1)
