"""Operations in a form that can be exported. `inference/export/operators.py` spells the two NMS out in ONNX."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

exporting = torch.compiler.is_exporting

torch.library.define("detlab::nms", "(Tensor boxes, Tensor scores, float iou, int limit) -> Tensor")
torch.library.define(
    "detlab::soft_nms",
    "(Tensor boxes, Tensor scores, Tensor labels, float above, bool removes, float steepness, bool by_own_area, "
    "int limit) -> (Tensor, Tensor)",
)


@torch.library.register_fake("detlab::nms")
def _kept(boxes: Tensor, scores: Tensor, iou: float, limit: int) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(max=limit), dtype=torch.int64)


@torch.library.register_fake("detlab::soft_nms")
def _chosen_and_decayed(boxes: Tensor, scores: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    limit = others[-1]
    return scores.new_empty(limit, dtype=torch.int64), scores.new_empty(limit)


def cells(pixels: int, stride: int) -> int:
    """Rounded up. ONNX would round `-(-pixels // stride)` the other way."""
    return (pixels + stride - 1) // stride


def shortfall(pixels: int, multiple: int) -> int:
    return cells(pixels, multiple) * multiple - pixels


def adaptive_mean(x: Tensor, size: tuple[int, int]) -> Tensor:
    """ONNX has no adaptive pooling, so there it is a matrix for each axis."""
    if not exporting():
        return torch.nn.functional.adaptive_avg_pool2d(x, size)
    shares = []
    for bins, side in zip(size, x.shape[2:], strict=True):
        edges, places = torch.arange(bins)[:, None] * side, torch.arange(side) * bins
        inside = ((places + bins > edges) & (places < edges + side)).float()
        shares.append(inside / inside.sum(1, keepdim=True))
    return shares[0] @ x @ shares[1].T


def pad_same(
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int] = (1, 1),
    value: float = 0,
) -> Tensor:
    """TensorFlow's padding. timm's has a float division and a maximum, which stall the exporter."""
    pads = []
    for axis in (1, 0):
        spare = (kernel[axis] - 1) * dilation[axis] + 1 - stride[axis]
        total = shortfall(x.shape[2 + axis], stride[axis]) + spare
        total = total if spare >= 0 else max(total, 0)
        pads += [total // 2, total - total // 2]
    return torch.nn.functional.pad(x, pads, value=value)
