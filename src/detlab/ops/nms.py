"""Non-maximum suppression."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import batched_nms


def nms(boxes: Tensor, scores: Tensor, labels: Tensor, iou: float, limit: int) -> Tensor:
    """Indices of the `limit` best boxes that no better box of their class overlaps by more than `iou`."""
    order = torch.argsort(scores, descending=True, stable=True)
    # A box's fate depends on better boxes alone, so the quadratic search can stop once enough have survived.
    count = 8 * limit
    while True:
        best = order[:count]
        kept = best[batched_nms(boxes[best], scores[best], labels[best], iou)]
        if len(kept) >= limit or count >= len(order):
            return kept[:limit]
        count *= 4


def soft_nms(
    boxes: Tensor,
    scores: Tensor,
    labels: Tensor,
    decay: Callable[[NDArray[np.float32]], NDArray[np.float32]],
    threshold: float,
    limit: int,
    by_own_area: bool = False,
) -> tuple[Tensor, Tensor]:
    """Take the best box, multiply the scores of its class by `decay` of their IoU with it, and choose again.

    Returns the indices and decayed scores of the first `limit` above `threshold`. Each choice depends on the last,
    so this runs on the host, where small steps are cheap. `by_own_area` divides an overlap by the worse box's area.
    """
    order = labels.argsort(stable=True)
    (x1, y1, x2, y2), classes = boxes[order].T.contiguous().numpy(force=True), labels[order].numpy(force=True)
    left, areas = scores[order].numpy(force=True), (x2 - x1) * (y2 - y1)
    kept: list[int] = []
    final: list[float] = []
    while len(kept) < min(limit, len(left)) and left[best := left.argmax()] > threshold:
        kept.append(int(best))
        final.append(float(left[best]))
        own = slice(*classes.searchsorted([classes[best], classes[best] + 1]))
        width = np.minimum(x2[own], x2[best]) - np.maximum(x1[own], x1[best])
        height = np.minimum(y2[own], y2[best]) - np.maximum(y1[own], y1[best])
        overlap = np.maximum(width, 0) * np.maximum(height, 0)
        whole = areas[own] if by_own_area else areas[own] + areas[best] - overlap
        left[own] *= decay(overlap / np.maximum(whole, 1e-12))
        left[best] = 0
    return order[kept], scores.new_tensor(final)
