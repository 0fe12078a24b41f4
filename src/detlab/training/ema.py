"""An average of the weights over the latest steps, which is what validation scores and best.ckpt keeps.

The decay ramps as in Karras et al., "Analyzing and Improving the Training Dynamics of Diffusion Models", 2024:
step s weighs s^POWER. So the average spans the same share of a run of any length, and holds nothing of the
initial weights.
"""

import copy

import torch
from torch import Tensor, nn

from detlab.models.detector import Detector

POWER = 15  # the mean age of the average is a 17th of the steps so far
LONGEST_MEMORY = 10_000  # steps
EVERY = 4  # steps between updates; weights so close in time are nearly alike


class WeightAverage(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = copy.deepcopy(detector).requires_grad_(False)
        self.step = 0  # of the latest update

    @torch.no_grad()
    def update(self, live: Detector, step: int) -> None:
        kept = min((self.step / step) ** (POWER + 1), (1 - 1 / LONGEST_MEMORY) ** (step - self.step))
        pairs: list[tuple[Tensor, Tensor]] = [
            (mean, value)
            for mean, value in zip(self.detector.parameters(), live.parameters(), strict=True)
            if value.requires_grad
        ]
        pairs += [
            (mean, value)
            for mean, value in zip(self.detector.buffers(), live.buffers(), strict=True)
            if value.is_floating_point()
        ]
        means, values = map(list, zip(*pairs, strict=True))
        torch._foreach_lerp_(means, values, 1 - kept)
        self.step = step
