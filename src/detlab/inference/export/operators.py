"""The operations of `ops/portable.py`, in ONNX."""

from typing import Any

import torch
import torchvision  # noqa: F401 (it defines operations too)
from onnxscript import FLOAT, INT64, script
from onnxscript import opset18 as op

import detlab.ops.portable  # noqa: F401 (it defines them)

OPSET = 20  # for DeformConv; the exporter builds in 18, and converts


def _nms(boxes: FLOAT, scores: FLOAT, iou: float, limit: int) -> INT64:
    kept = op.NonMaxSuppression(
        op.Unsqueeze(boxes, [0]),
        op.Unsqueeze(scores, [0, 1]),
        op.Constant(value_ints=[limit]),
        op.Constant(value_floats=[iou]),
    )
    return op.Gather(kept, 2, axis=1)


@script()
def _choosing(decays: FLOAT, scores: FLOAT, limit: INT64) -> tuple[INT64, FLOAT]:
    """Row i of `decays` is what choosing box i multiplies every score by, its own by zero."""
    chosen = op.Slice(op.ArgMax(scores), [0], [0])
    decayed = op.Slice(scores, [0], [0])
    for _ in range(limit):
        best = op.ArgMax(scores)
        chosen = op.Concat(chosen, best, axis=0)
        decayed = op.Concat(decayed, op.Gather(scores, best), axis=0)
        scores = scores * op.Squeeze(op.Gather(decays, best), [0])
    return chosen, decayed


def _soft_nms(decays: FLOAT, scores: FLOAT, limit: int) -> tuple[INT64, FLOAT]:
    return _choosing(decays, scores, op.Constant(value_int=limit))


def _roi_pool(x: FLOAT, regions: FLOAT, scale: float, height: int, width: int) -> tuple[FLOAT, FLOAT]:
    """onnxscript's own takes other arguments than the operation has. The second result serves gradients alone."""
    pooled = op.MaxRoiPool(x, regions, pooled_shape=(height, width), spatial_scale=scale)
    return pooled, op.Identity(pooled)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.torchvision.roi_pool.default: _roi_pool,
    torch.ops.detlab.nms.default: _nms,
    torch.ops.detlab.soft_nms.default: _soft_nms,
}
