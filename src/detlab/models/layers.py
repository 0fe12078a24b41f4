"""Small layers that necks and heads share."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from detlab.ops.convolution import Conv2d
from detlab.ops.portable import exporting

type Activation = Callable[[], nn.Module]
"""Makes an activation layer, as `nn.SiLU` or `partial(nn.LeakyReLU, 0.1)` does."""

RELU: Activation = partial(nn.ReLU, inplace=True)


class BatchNorm(nn.BatchNorm2d):
    """One image's 1x1 map has no variance, so in training too it is normalised by the running statistics."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or x.numel() > self.num_features:
            return super().forward(x)
        return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)


def conv_norm(in_channels: int, out_channels: int, size: int, stride: int = 1, groups: int = 1) -> Conv2d:
    """A padded convolution with no bias, which holds its batch norm as `.norm`."""
    norm = BatchNorm(out_channels)
    return Conv2d(in_channels, out_channels, size, stride, size // 2, groups=groups, bias=False, norm=norm)


def conv_norm_act(
    in_channels: int,
    out_channels: int,
    size: int,
    stride: int = 1,
    activation: Activation = RELU,
    groups: int = 1,
) -> nn.Sequential:
    return nn.Sequential(conv_norm(in_channels, out_channels, size, stride, groups), activation())


def depthwise_conv(channels: int) -> Conv2d:
    """A 3x3 convolution of each channel alone, initialised to keep its input's variance."""
    conv = Conv2d(channels, channels, 3, padding=1, groups=channels, bias=False)
    nn.init.kaiming_uniform_(conv.weight, nonlinearity="linear")
    return conv


def separable_conv(channels: int) -> nn.Sequential:
    """A depthwise convolution and then a 1x1 across channels. It has no bias, since a norm follows."""
    return nn.Sequential(depthwise_conv(channels), Conv2d(channels, channels, 1, bias=False))


def resize_like(x: Tensor, reference: Tensor) -> Tensor:
    """Nearest-neighbour resizing to the other map's shape, which for an odd input is no whole multiple."""
    same = not exporting() and x.shape[2:] == reference.shape[2:]  # an export must serve other sizes too
    return x if same else F.interpolate(x, size=reference.shape[2:])
