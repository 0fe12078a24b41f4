"""The operations of `ops/portable.py`, in ONNX."""

from typing import Any

import torch
import torchvision  # noqa: F401 (it defines operations too)
from onnxscript import FLOAT, INT64, opset18, script

import detlab.ops.portable  # noqa: F401 (it defines them)

op: Any = opset18  # its annotations are stricter than what a script may say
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
def _choosing(
    boxes: FLOAT, scores: FLOAT, labels: INT64, settings: FLOAT, limit: INT64
) -> tuple[INT64, FLOAT]:
    """The loop of `ops.nms.soft_nms`. `settings` are its decay's three and `by_own_area`, as numbers."""
    above, removes, steepness, by_own_area = op.Split(settings, num_outputs=4)
    x1, y1, x2, y2 = op.Split(op.Transpose(boxes), num_outputs=4)
    areas = (x2 - x1) * (y2 - y1)
    chosen = op.Slice(op.ArgMax(scores), [0], [0])
    decayed = op.Slice(scores, [0], [0])
    for _ in range(limit):  # type: ignore[call-overload]
        best = op.ArgMax(scores)
        chosen = op.Concat(chosen, best, axis=0)
        decayed = op.Concat(decayed, op.Gather(scores, best), axis=0)
        width = op.Min(x2, op.Gather(x2, best, axis=1)) - op.Max(x1, op.Gather(x1, best, axis=1))
        height = op.Min(y2, op.Gather(y2, best, axis=1)) - op.Max(y1, op.Gather(y1, best, axis=1))
        inside = op.Relu(width) * op.Relu(height)
        whole = areas + (1.0 - by_own_area) * (op.Gather(areas, best, axis=1) - inside)
        share = op.Where(op.Equal(labels, op.Gather(labels, best)), inside / op.Max(whole, 1e-12), 0.0)
        cut = op.Where(share > above, 1.0 - op.Max(share, removes), 1.0)
        factors = op.Squeeze(cut * op.Exp(-steepness * share * share), [0])
        scores = op.ScatterElements(scores * factors, best, op.Constant(value_floats=[0.0]))
    return chosen, decayed


def _soft_nms(
    boxes: FLOAT,
    scores: FLOAT,
    labels: INT64,
    above: float,
    removes: bool,
    steepness: float,
    by_own_area: bool,
    limit: int,
) -> tuple[INT64, FLOAT]:
    settings = op.Constant(value_floats=[float(each) for each in (above, removes, steepness, by_own_area)])
    return _choosing(boxes, scores, labels, settings, op.Constant(value_int=limit))


def _roi_pool(x: FLOAT, regions: FLOAT, scale: float, height: int, width: int) -> tuple[FLOAT, FLOAT]:
    """onnxscript's own takes other arguments than the operation has. The second result serves gradients alone."""
    pooled = op.MaxRoiPool(x, regions, pooled_shape=(height, width), spatial_scale=scale)
    return pooled, op.Identity(pooled)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.torchvision.roi_pool.default: _roi_pool,
    torch.ops.detlab.nms.default: _nms,
    torch.ops.detlab.soft_nms.default: _soft_nms,
}
