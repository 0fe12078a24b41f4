"""Deformable convolution: v1 (Dai et al., 2017) moves each tap, and v2 (Zhu et al., 2019) also weighs it.

v2's mask is twice the sigmoid, where the paper's is the sigmoid itself. It then starts at 1 rather than 0.5, so
that pretrained layers under frozen norms begin unchanged.
"""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import register_flop_formula
from torchvision.ops import deform_conv2d

from detlab.ops.convolution import Conv2d

type Deformation = Literal["none", "v1", "v2"]


@register_flop_formula(torch.ops.torchvision.deform_conv2d)
def _flops(_: torch.Size, weight: torch.Size, *args: Any, out_shape: torch.Size, **kwargs: Any) -> int:
    """Those of a plain convolution. Without this, a run's report would count none."""
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


STEERS = "steers"
"""Marks a layer that starts at zero and steers a pretrained one, by offsets, switches or context."""


def zeroed(layer: Conv2d) -> Conv2d:
    vars(layer)[STEERS] = True
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Sampling(nn.Module):
    """Where the taps of a convolution like `conv` read, with its dilation multiplied by `rate`."""

    def __init__(self, conv: nn.Conv2d, dcn: Deformation, rate: int = 1) -> None:
        super().__init__()
        self.stride, self.groups = conv.stride, conv.groups
        self.taps = conv.kernel_size[0] * conv.kernel_size[1]
        self.dilation = tuple(rate * step for step in conv.dilation)
        axes = zip(map(int, conv.padding), conv.dilation, conv.kernel_size, strict=True)
        self.padding = tuple(pad + (rate - 1) * step * (size // 2) for pad, step, size in axes)
        self.modulated = dcn == "v2"
        self.offsets = None
        if dcn != "none":
            geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation)
            self.offsets = zeroed(Conv2d(conv.in_channels, (2 + self.modulated) * self.taps, *geometry))

    # Not `forward`: torch's FLOP counter fails on a module that is called with a parameter in inference mode.
    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if self.offsets is None:
            return nn.functional.conv2d(
                x, weight, bias, self.stride, self.padding, self.dilation, self.groups
            )
        predicted = self.offsets(x)  # [B, (y, x) of each tap and then each tap's mask, H, W]
        # The kernel has no bf16 version, and positions need the digits anyway.
        dtype = weight.dtype
        with torch.autocast(x.device.type, enabled=False):
            offsets, logits = predicted.to(dtype).tensor_split([2 * self.taps], dim=1)
            mask = 2 * logits.sigmoid() if self.modulated else None
            y = deform_conv2d(
                x.to(dtype), offsets, weight, bias, self.stride, self.padding, self.dilation, mask
            )
        return y.to(predicted.dtype, memory_format=torch.channels_last)


class DeformableConv2d(nn.Module):
    """Takes the place and the parameters of `conv`, and starts out equal to it."""

    def __init__(self, conv: nn.Conv2d, norm: nn.Module | None = None, dcn: Deformation = "v2") -> None:
        super().__init__()
        self.weight, self.bias = conv.weight, conv.bias
        self.sampling = Sampling(conv, dcn)
        self.norm = norm or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.sampling.convolve(x, self.weight, self.bias))
