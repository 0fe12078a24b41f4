"""A neck in a package of its own: every level gains the mean of all levels."""

from torch import nn

from detlab.models.layers import resize_like
from detlab.models.necks.base import linear_conv
from detlab.models.necks.pyramid import Pyramid


class Gather(Pyramid):
    def __init__(self, given, strides, width, *, gain: float = 1.0):
        """`given` has the backbone's strides and channels, and the rest is the model's wish. `gain` is a setting."""
        super().__init__([level.stride for level in given], strides, width)
        self.laterals = nn.ModuleList(linear_conv(level.channels, width, 1) for level in given)
        self.gain = gain

    def forward(self, maps):
        maps = [lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)]
        means = [sum(resize_like(other, x) for other in maps) / len(maps) for x in maps]
        return self.select([x + self.gain * mean for x, mean in zip(maps, means, strict=True)])
