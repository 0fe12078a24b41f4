"""Non-maximum suppression."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import batched_nms

from detlab.ops.portable import exporting


class Decay(NamedTuple):
    """What a better box's overlap does to a score. Plain numbers, so that an export can hold them."""

    above: float = 1.0  # an overlap beyond this takes its own share of the score
    removes: bool = False  # or all of it
    steepness: float = 0.0  # of a Gaussian, which acts at any overlap

    def factors(self, overlaps: NDArray[np.float32]) -> NDArray[np.float32]:
        if self.steepness:
            return np.exp(overlaps**2 * -self.steepness)
        return np.where(overlaps > self.above, 0 if self.removes else 1 - overlaps, 1)


def best_first(scores: Tensor, limit: int) -> Tensor:
    """Indices, with equal scores in their own order, which ONNX's TopK keeps too."""
    if exporting():
        return scores.topk(min(limit, len(scores))).indices
    return scores.argsort(descending=True, stable=True)[:limit]


def nms(boxes: Tensor, scores: Tensor, labels: Tensor, iou: float, limit: int) -> Tensor:
    """Indices of the `limit` best boxes that no better box of their class overlaps by more than `iou`."""
    if exporting():  # each class is moved to a place of its own
        apart = labels[:, None] * (F.pad(boxes.flatten(), (0, 1)).max() + 1)
        return torch.ops.detlab.nms(boxes + apart, scores, iou, limit)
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
    decay: Decay,
    threshold: float,
    limit: int,
    by_own_area: bool = False,
) -> tuple[Tensor, Tensor]:
    """Take the best box, multiply the scores of its class by `decay` of their IoU with it, and choose again.

    Returns the indices and decayed scores of the first `limit` above `threshold`. Each choice depends on the last,
    so this runs on the host, where small steps are cheap. `by_own_area` divides an overlap by the worse box's area.
    """
    if exporting():
        never_empty = F.pad(boxes, (0, 0, 0, 1)), F.pad(scores, (0, 1)), F.pad(labels, (0, 1))
        chosen, decayed = torch.ops.detlab.soft_nms(*never_empty, *decay, by_own_area, limit)
        passed = (decayed > threshold).nonzero()[:, 0]
        return chosen[passed], decayed[passed]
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
        left[own] *= decay.factors(overlap / np.maximum(whole, 1e-12))
        left[best] = 0
    return order[kept], scores.new_tensor(final)
