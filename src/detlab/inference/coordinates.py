"""From a batch's detections back to the pixels of the original images."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from detlab.data.table import Annotations
from detlab.evaluation.predictions import Predictions
from detlab.structures import Batch, Detections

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


def as_predictions(detections: Tensor) -> Predictions:
    """[D, COLUMNS] in the table's order, on which the scoring of equal scores depends."""
    rows = detections[detections[:, 0].argsort(stable=True)].numpy()
    # Digits beyond these are float32's noise, and would double the size of predictions.json.
    return Predictions(
        rows[:, 0].astype(np.int64), rows[:, 1:5].round(3), rows[:, 5].round(8), rows[:, 6].astype(np.int32)
    )
