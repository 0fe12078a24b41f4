"""Making a network take images of any size, and return [B, C, H, W] maps at strides that are powers of two."""

import math
from collections.abc import Sequence

import torch
from timm.models.swin_transformer import SwinTransformerBlock
from torch import Tensor, nn

from detlab.ops.portable import cells, shortfall

ODD_SIZES = ((33, 47), (70, 150))


def nominal_stride(stride: int) -> int:
    """The nearest power of two: a network with 14 px patches is shown each 16 px of the image as 14."""
    return 2 ** round(math.log2(stride))


class AnySize(nn.Module):
    """Pads images to a `multiple`, rescales them if `model` needs that, and gives its maps the image's extent."""

    def __init__(
        self,
        model: nn.Module,
        strides: Sequence[int],
        channels_last: bool,
        multiple: int,
        only_size: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.model, self.channels_last = model, channels_last
        self.multiple, self.only_size = multiple, only_size
        self.strides = [nominal_stride(stride) for stride in strides]
        self.zoom = strides[0] / self.strides[0]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        height, width = pixels.shape[2:]
        pixels = nn.functional.pad(
            pixels, (0, shortfall(width, self.multiple), 0, shortfall(height, self.multiple))
        )
        padded = pixels.shape[2:]
        maps = self.model(_resized(pixels, self.only_size or [round(side * self.zoom) for side in padded]))
        fitted = []
        for x, stride in zip(maps, self.strides, strict=True):
            x = x.permute(0, 3, 1, 2) if self.channels_last else x
            if self.only_size:
                x = _resized(x, [side // stride for side in padded])
            fitted.append(x[:, :, : cells(height, stride), : cells(width, stride)])
        return fitted


def for_any_size(
    model: nn.Module, strides: Sequence[int], channels_last: bool, trained_size: Sequence[int]
) -> nn.Module:
    """`model` with the least help that lets it take odd sizes. The last resort is the size that it was made for."""
    first, last = nominal_stride(strides[0]), nominal_stride(strides[-1])
    candidates = [] if channels_last or first != strides[0] else [model]
    candidates += [AnySize(model, strides, channels_last, multiple) for multiple in (first, last)]
    for candidate in candidates:
        if _takes_odd_sizes(candidate):
            return candidate
    return AnySize(model, strides, channels_last, last, trained_size)


class PaddedSwinBlock(SwinTransformerBlock):
    """Pads to whole windows before the cyclic shift, as Swin's authors do for detection.

    timm pads after it, which moves the wrapped cells out from under the mask unless the map is whole windows.
    """

    def _attn(self, x: Tensor) -> Tensor:
        height, width = x.shape[1:3]
        padding = (0, 0, 0, shortfall(width, self.window_size[1]), 0, shortfall(height, self.window_size[0]))
        return super()._attn(nn.functional.pad(x, padding)).narrow(1, 0, height).narrow(2, 0, width)


def _takes_odd_sizes(network: nn.Module) -> bool:
    try:
        with torch.no_grad():
            for size in ODD_SIZES:
                network.eval()(torch.zeros(1, 3, *size))
    except AssertionError, RuntimeError, ValueError:
        return False
    return True


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return x if tuple(size) == x.shape[2:] else nn.functional.interpolate(x, tuple(size), mode="bilinear")
