"""How far an export's detections lie from the original's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

from detlab.inference.searcher import Pixels, Searcher
from detlab.ops.boxes import iou

COMPARED = 20  # an image's best detections; the order of the weaker ones hangs on rounding


@dataclass(frozen=True)
class Agreement:
    """The differences are the largest among those found again."""

    images: int
    detections: int
    found_again: float
    box_pixels: float
    score: float


def other_shapes(images: list[Pixels]) -> Iterator[Pixels]:
    """The images, and then a wide and a tall part of the first."""
    yield from images
    height, width = images[0].shape[:2]
    yield images[0][: max(1, min(height, width) // 2)]
    yield images[0][:, : max(1, min(height, width) // 2)]


def agreement(original: Searcher, exported: Searcher, images: Iterable[Pixels], int8: bool) -> Agreement:
    """Each one's best are sought among all of the other's."""
    least_iou, most_score = (0.5, 0.2) if int8 else (0.98, 0.01)
    count, found, boxes, scores = 0, [torch.zeros(0, dtype=torch.bool)], [0.0], [0.0]
    for pixels in images:
        pair = original(pixels), exported(pixels)
        count += 1
        for own, other in (pair, pair[::-1]):
            # Not those that rounding could put below the model's threshold.
            best = own.at(
                (own.scores > original.detector.score_threshold + most_score).nonzero()[:COMPARED, 0]
            )
            box_gaps = (best.boxes[:, None] - other.boxes).abs().amax(2)
            score_gaps = (best.scores[:, None] - other.scores).abs()
            same = (iou(best.boxes[:, None], other.boxes) > least_iou) | (box_gaps < 0.1)
            same &= (best.labels[:, None] == other.labels) & (score_gaps < most_score)
            if best.masks is not None and other.masks is not None:
                rows, others = same.nonzero().unbind(1)
                same[rows, others] = (best.masks[rows] - other.masks[others]).abs().mean((1, 2)) < most_score
            found.append(same.any(1))
            if same.any():
                rows = same.any(1).nonzero()[:, 0]
                nearest = rows, box_gaps.masked_fill(~same, torch.inf).argmin(1)[rows]
                boxes.append(float(box_gaps[nearest].max()))
                scores.append(float(score_gaps[nearest].max()))
    every = torch.cat(found)
    return Agreement(
        count, len(every) // 2, float(every.float().mean()) if len(every) else 1.0, max(boxes), max(scores)
    )
