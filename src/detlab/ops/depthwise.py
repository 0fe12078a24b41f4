"""Depthwise convolution with a quicker backward pass on a CPU, for kernels larger than 3x3.

oneDNN has no kernel for their weights' gradient and falls back on one small matrix product per channel, which in
bf16 takes 20 to 70 times as long as the forward pass. That gradient is itself a depthwise convolution, of the
input with the output's gradient, and so can take the forward pass's route.
"""

from typing import Any

import torch
from torch import Tensor, nn


def depthwise_conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any) -> Tensor:
    """[B, C, H, W] and a weight [C, 1, rows, columns]."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    bias = None if bias is None else bias.to(dtype)
    return _Depthwise.apply(x.to(dtype), weight.to(dtype), bias, stride, padding)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, padding: Any
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride, ctx.padding = stride, padding
        return nn.functional.conv2d(x, weight, bias, stride, padding, groups=len(weight))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad[:3]
        return (
            _input_gradient(grad, x, weight, ctx.stride, ctx.padding) if needs_x else None,
            _weight_gradient(grad, x, weight, ctx.stride, ctx.padding) if needs_weight else None,
            grad.sum((0, 2, 3)) if needs_bias else None,
            None,
            None,
        )


def _input_gradient(grad: Tensor, x: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
    if max(stride) > 1 and x.dtype == torch.bfloat16:  # which has no quick kernel for these either
        grad, x, weight = grad.float(), x.float(), weight.float()
    geometry = (stride, padding, (1, 1), False, (0, 0), len(weight))
    return torch.ops.aten.convolution_backward(grad, x, weight, None, *geometry, (True, False, False))[0]


def _weight_gradient(grad: Tensor, x: Tensor, weight: Tensor, stride: Any, padding: Any) -> Tensor:
    batch, channels = x.shape[:2]
    # One channels-last image, with a channel for each channel of each image.
    planes = x.permute(2, 3, 0, 1).reshape(1, *x.shape[2:], batch * channels).permute(0, 3, 1, 2)
    kernels = grad.reshape(batch * channels, 1, *grad.shape[2:])
    taps = nn.functional.conv2d(planes, kernels, None, 1, padding, dilation=stride, groups=batch * channels)
    # A stride may leave the input's last cells unread, and they would show as further taps.
    return taps[0, :, : weight.shape[2], : weight.shape[3]].reshape(batch, *weight.shape).sum(0)
