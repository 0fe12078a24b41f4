"""Switchable atrous convolution (Qiao et al., 2021, DetectoRS).

y = S(x) * conv(x, w, rate 1) + (1 - S(x)) * conv(x, w + dw, rate 3), with global context added before and after.

`w` is standardised and then given back each filter's first mean and deviation (the paper's adaptive weight
standardisation), so pretrained layers under frozen norms begin unchanged. The switch's 5x5 average leaves the
padding out, where the authors' code reflects the map, which fails on maps of one or two cells.
"""

import torch
from torch import Tensor, nn

from detlab.ops.convolution import Conv2d
from detlab.ops.deformable import Deformation, Sampling, zeroed

WIDE_RATE = 3


class SwitchableAtrousConv2d(nn.Module):
    """Takes the place and the parameters of `conv`, and starts out equal to it."""

    filter_mean: Tensor
    filter_std: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.Module | None = None, dcn: Deformation = "none") -> None:
        super().__init__()
        self.weight, self.bias = conv.weight, conv.bias
        self.weight_change = nn.Parameter(torch.zeros_like(conv.weight))
        mean, std = _moments(conv.weight.detach())
        self.register_buffer("filter_mean", mean)
        self.register_buffer("filter_std", std)
        self.narrow, self.wide = Sampling(conv, dcn), Sampling(conv, dcn, WIDE_RATE)
        self.context_before = zeroed(Conv2d(conv.in_channels, conv.in_channels, 1))
        self.context_after = zeroed(Conv2d(conv.out_channels, conv.out_channels, 1))
        self.switch = zeroed(Conv2d(conv.in_channels, 1, 1))
        assert self.switch.bias is not None
        nn.init.ones_(self.switch.bias)
        self.stride = conv.stride
        # A convolution that pads by less than its reach drops the outermost cells, and so must its switch.
        axes = zip(map(int, conv.padding), conv.dilation, conv.kernel_size, strict=True)
        self.margin = [pad - step * (size // 2) for pad, step, size in axes]
        self.norm = norm or nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.context_before(x.mean((2, 3), keepdim=True))
        mean, std = _moments(self.weight)
        weight = (self.weight - mean) / std * self.filter_std + self.filter_mean
        narrow = self.narrow.convolve(x, weight, self.bias)
        wide = self.wide.convolve(x, weight + self.weight_change, self.bias)
        switch = self._switch(x)
        y = switch * narrow + (1 - switch) * wide
        return self.norm(y + self.context_after(y.mean((2, 3), keepdim=True)))

    def _switch(self, x: Tensor) -> Tensor:
        """[B, 1, H, W], with no sigmoid. Averaging after the 1x1 convolution gives the same for less work."""
        switch = nn.functional.avg_pool2d(self.switch(x), 5, 1, 2, count_include_pad=False)
        rows, columns = self.margin
        switch = nn.functional.pad(switch, (columns, columns, rows, rows))
        return switch[:, :, :: self.stride[0], :: self.stride[1]]


def _moments(weight: Tensor) -> tuple[Tensor, Tensor]:
    mean = weight.mean((1, 2, 3), keepdim=True)  # in two passes, since a CPU's `var_mean` is not vectorised
    variance = (weight - mean).square().sum((1, 2, 3), keepdim=True) / (weight[0].numel() - 1)
    return mean, (variance + 1e-5).sqrt()
