"""Every rank's validation detections, brought together once."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from detlab.inference.coordinates import COLUMNS
from detlab.training.ranks import host_group


class GatheredDetections(Metric):
    detections: list[Tensor]
    mask_bytes: list[Tensor]
    mask_lengths: list[Tensor]
    images: Tensor

    def __init__(self) -> None:
        super().__init__(process_group=host_group())
        for name in ("detections", "mask_bytes", "mask_lengths"):
            self.add_state(name, [], dist_reduce_fx="cat")
        self.add_state("images", torch.tensor(0), dist_reduce_fx="sum")
        # A rank with no image must still offer the others a tensor of their shape.
        self.update(torch.zeros(0, COLUMNS, dtype=torch.float64), [], 0)

    def update(self, detections: Tensor, masks: Sequence[bytes], images: int) -> None:
        self.detections.append(detections)
        self.mask_bytes.append(torch.tensor(np.frombuffer(b"".join(masks), np.uint8)))
        self.mask_lengths.append(torch.tensor(list(map(len, masks)), dtype=torch.int64))
        self.images = self.images + images

    def compute(self) -> tuple[Tensor, list[bytes], Tensor]:
        """The detections, any masks of theirs, and the number of images that they were made on."""
        joined, ends = (
            dim_zero_cat(self.mask_bytes).numpy().tobytes(),
            dim_zero_cat(self.mask_lengths).cumsum(0),
        )
        masks = [joined[start:end] for start, end in pairwise([0, *ends.tolist()])]
        return dim_zero_cat(self.detections), masks, self.images
