"""The best score within reach of each place, less the cost of going there (Felzenszwalb and Huttenlocher, 2004)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def shift_costs(costs: Tensor, reach: int) -> Tensor:
    """[P, 2, 2], along y and x the weights of a shift's square and of the shift -> [P, 2, 2 reach + 1]."""
    shifts = torch.arange(-reach, reach + 1)
    return costs[..., :1] * shifts**2 + costs[..., 1:] * shifts


def distance_transform(scores: Tensor, costs: Tensor, reach: int) -> Tensor:
    """Of P maps [..., P, H, W]. The cost is a sum over the axes, so they are searched one after the other."""
    for axis, table in zip((-2, -1), shift_costs(costs, reach).unbind(1), strict=True):
        padded = F.pad(scores, (reach, reach) if axis == -1 else (0, 0, reach, reach), value=-math.inf)
        length = scores.shape[axis]
        scores = torch.full_like(scores, -math.inf)
        for start, cost in enumerate(table.T):
            torch.maximum(scores, padded.narrow(axis, start, length) - cost[:, None, None], out=scores)
    return scores
