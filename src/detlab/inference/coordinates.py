"""From a batch's detections back to the pixels of the original images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from detlab.data.table import Annotations, Packed
from detlab.evaluation.predictions import Predictions
from detlab.inference.pasting import pasted
from detlab.structures import Batch, Detections

# Digits beyond these are float32's noise, and would double the size of predictions.json.
BOX_DIGITS, SCORE_DIGITS = 3, 8

COLUMNS = 7
"""Of a detection as one row of numbers: the image's row in its table, x1, y1, x2, y2, score, label."""


def in_original_pixels(detections: Sequence[Detections], batch: Batch, table: Annotations) -> Tensor:
    """All the batch's detections as float64 [D, COLUMNS], on the host."""
    found = torch.cat([torch.cat([d.boxes, d.scores[:, None], d.labels[:, None]], dim=1) for d in detections])
    counts = torch.tensor([len(d.scores) for d in detections])
    rows = torch.tensor(batch.rows).repeat_interleave(counts)
    scales = torch.from_numpy(table.sizes[list(batch.rows)]).double() / batch.sizes.cpu()
    result = torch.cat([rows[:, None], found.cpu().double()], dim=1)
    result[:, 1:5] *= scales.flip(1).repeat(1, 2).repeat_interleave(counts, dim=0)
    return result


def encoded_masks(detections: Sequence[Detections], rows: Tensor, table: Annotations) -> list[bytes]:
    """The mask of each of `rows`, which are these detections in original pixels, at the original image's size."""
    masks = [mask for each in detections if each.masks is not None for mask in each.masks.numpy(force=True)]
    return [
        pasted(mask, row[1:5], *table.sizes[int(row[0])].tolist())
        for mask, row in zip(masks, rows.numpy(), strict=False)
    ]


def as_predictions(detections: Tensor, masks: Sequence[bytes] | None = None) -> Predictions:
    """[D, COLUMNS] in the table's order, on which the scoring of equal scores depends."""
    order = detections[:, 0].argsort(stable=True)
    rows, packed = (
        detections[order].numpy(),
        None if masks is None else Packed.of(masks[i] for i in order.tolist()),
    )
    return Predictions(
        rows[:, 0].astype(np.int64),
        rows[:, 1:5].round(BOX_DIGITS),
        rows[:, 5].round(SCORE_DIGITS),
        rows[:, 6].astype(np.int32),
        packed,
    )
