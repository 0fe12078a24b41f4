"""What every backbone does: normalise the pixels, and report its levels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detlab.structures import Level


class Backbone(nn.Module, ABC):
    mean: Tensor
    std: Tensor
    takes_feedback = False
    pretrained = False  # whether a new run starts it from published weights

    def __init__(self, levels: Sequence[Level], mean: Sequence[float], std: Sequence[float]) -> None:
        """`mean` and `std` are those of pixels scaled to [0, 1], as the pretrained weights expect them."""
        super().__init__()
        self.levels = list(levels)
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))

    def normalise(self, images: Tensor, sizes: Tensor) -> Tensor:
        """uint8 [B, 3, H, W] and true sizes [B, 2]. Padding becomes zero, like the convolutions' own."""
        rows = torch.arange(images.shape[2], device=images.device) < sizes[:, :1]
        columns = torch.arange(images.shape[3], device=images.device) < sizes[:, 1:]
        pixels = (images - self.mean) / self.std * (rows[:, None, :, None] & columns[:, None, None, :])
        return pixels.contiguous(memory_format=torch.channels_last)

    @abstractmethod
    def features(self, pixels: Tensor, feedback: Sequence[Tensor] | None = None) -> list[Tensor]:
        """Normalised [B, 3, H, W] -> one map for each of `self.levels`.

        `feedback`, if `takes_feedback`, is a tensor of each map's shape to add in the first block of its stage.
        """

    def forward(self, images: Tensor, sizes: Tensor) -> list[Tensor]:
        return self.features(self.normalise(images, sizes))


def levels_in_use(available: Sequence[int], wanted: Sequence[int]) -> list[int]:
    """Indices of the backbone strides that serve a model: those in its range, or else the nearest one."""
    last_at_stride = {stride: index for index, stride in enumerate(available)}
    inside = [index for stride, index in last_at_stride.items() if min(wanted) <= stride <= max(wanted)]
    return inside or [last_at_stride[min(last_at_stride, key=lambda stride: abs(stride - min(wanted)))]]
