"""Every rank's validation detections, brought together once."""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from detlab.inference.coordinates import COLUMNS
from detlab.training.ranks import host_group


class GatheredDetections(Metric):
    detections: list[Tensor]
    images: Tensor

    def __init__(self) -> None:
        super().__init__(process_group=host_group())
        self.add_state("detections", [], dist_reduce_fx="cat")
        self.add_state("images", torch.tensor(0), dist_reduce_fx="sum")
        # A rank with no image must still offer the others a tensor of their shape.
        self.update(torch.zeros(0, COLUMNS, dtype=torch.float64), 0)

    def update(self, detections: Tensor, images: int) -> None:
        self.detections.append(detections)
        self.images = self.images + images

    def compute(self) -> tuple[Tensor, Tensor]:
        """The detections, and the number of images that they were made on."""
        return dim_zero_cat(self.detections), self.images
