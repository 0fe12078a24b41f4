"""The convolution layer that every part uses. It takes the quickest route to `nn.Conv2d`'s result."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from detlab.ops.depthwise import depthwise_conv2d
from detlab.ops.fast_path import fast_path_enabled
from detlab.ops.winograd import PRODUCTS_AS_CONVOLUTION, winograd_conv2d

# With few channels the tiles' transforms cost more than they save; with few pixels, the kernel's. AMD's AVX-512
# speeds the products but not the transforms, so there Winograd needs more of both.
WINOGRAD_MIN_WIDTH, WINOGRAD_MIN_PIXELS = (120, 4000) if PRODUCTS_AS_CONVOLUTION else (60, 320)


class FrozenNorm(nn.Module):
    """Batch normalisation with fixed statistics and a fixed affine map."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.eps = norm.eps
        for name in ("weight", "bias", "running_mean", "running_var"):
            self.register_buffer(name, getattr(norm, name).detach().clone())

    def scale_and_shift(self) -> tuple[Tensor, Tensor]:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        return scale, self.bias - self.running_mean * scale

    def forward(self, x: Tensor) -> Tensor:
        scale, shift = (term.to(x.dtype)[:, None, None] for term in self.scale_and_shift())
        return torch.addcmul(shift, x, scale)


class Conv2d(nn.Conv2d):
    """A convolution and, optionally, the norm after it, so that a frozen one can be folded into the weight."""

    def __init__(self, *args: Any, norm: nn.Module | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.norm = norm

    @classmethod
    def like(cls, conv: nn.Conv2d, norm: nn.Module | None) -> Self:
        """A layer that shares the parameters of `conv`."""
        geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
        layer = cls(
            conv.in_channels, conv.out_channels, *geometry, False, conv.padding_mode, "meta", norm=norm
        )
        layer.weight, layer.bias = conv.weight, conv.bias
        return layer

    def forward(self, x: Tensor) -> Tensor:
        return self.over_levels([x])[0]

    def over_levels(self, levels: Sequence[Tensor]) -> list[Tensor]:
        """Apply the layer to several maps of any sizes, in one pass where that is quicker."""
        weight, bias, norm = self.weight, self.bias, self.norm
        pixels = sum(x.numel() for x in levels) // (self.in_channels * self.stride[0] * self.stride[1])
        # Scale whichever is smaller: the weight, or the output.
        if fast_path_enabled() and isinstance(norm, FrozenNorm) and weight.numel() < pixels * len(weight):
            scale, shift = norm.scale_and_shift()
            weight = weight * scale[:, None, None, None]
            bias, norm = shift if bias is None else shift + bias * scale, None
        if fast_path_enabled() and self._winograd_pays(levels[0], pixels):
            outputs = winograd_conv2d(levels, weight, bias)
        elif fast_path_enabled() and self._trains_large_depthwise(levels[0]):
            outputs = [depthwise_conv2d(x, weight, bias, self.stride, self.padding) for x in levels]
        else:
            outputs = [self._conv_forward(x, weight, bias) for x in levels]
        return outputs if norm is None else [norm(x) for x in outputs]

    def _trains_large_depthwise(self, x: Tensor) -> bool:
        return (
            self.groups == self.in_channels == self.out_channels
            and self.kernel_size[1] > 3
            and (self.dilation, self.padding_mode) == ((1, 1), "zeros")
            and not isinstance(self.padding, str)
            and x.device.type == "cpu"
            and torch.is_grad_enabled()
        )

    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # In bf16, oneDNN leaves a strided weight's gradient uninitialised at taps that only ever meet padding.
        if torch.is_autocast_enabled("cpu") and self.stride != (1, 1) and self.padding_mode == "zeros":
            rows, columns = map(int, self.padding)
            if x.shape[2] <= rows or x.shape[3] <= columns:
                x = nn.functional.pad(x, (columns, columns, rows, rows))
                return nn.functional.conv2d(x, weight, bias, self.stride, 0, self.dilation, self.groups)
        return super()._conv_forward(x, weight, bias)

    def _winograd_pays(self, x: Tensor, pixels: int) -> bool:
        geometry = (
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            self.groups,
            self.padding_mode,
        )
        return (
            geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")
            # On a GPU this choice is cuDNN's, and bf16 has too few digits for the transforms.
            and x.device.type == "cpu"
            and x.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and 2 / (1 / self.in_channels + 1 / self.out_channels) >= WINOGRAD_MIN_WIDTH
            and pixels >= WINOGRAD_MIN_PIXELS
        )
