"""Non-maximum suppression."""

import torch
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
