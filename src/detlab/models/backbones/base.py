"""What every backbone does: normalise the pixels, and report its levels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detlab.errors import MeaninglessCombination
from detlab.structures import Level


class Backbone(nn.Module, ABC):
    mean: Tensor
    std: Tensor
    takes_feedback = False
    pretrained = False  # whether a new run starts it from published weights
    stacks = 1  # how many times over it refines its levels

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

    def each_stack(self, images: Tensor, sizes: Tensor) -> list[list[Tensor]]:
        """The levels after each of `stacks`, for a model that supervises them all."""
        return [self(images, sizes)]

    def published_connected_layers(self) -> list[tuple[Tensor, Tensor]]:
        """The weights and biases of the ImageNet classifier's hidden layers, if it has any and was loaded."""
        return []

    def last_stage(self) -> LastStage:
        layers = self.layers_of_last_stage() if len(self.levels) > 1 else None
        if layers is None:
            raise MeaninglessCombination(
                "This backbone's last stage can't be run on its own; "
                "set model.head=connected, or choose a backbone such as resnet50."
            )
        return LastStage(self, layers)

    def layers_of_last_stage(self) -> nn.Module | None:
        """What leads from the level before the last to the last, if that can be taken out."""
        return None


class LastStage(Backbone):
    """Its `features` map the first of its two levels to the second."""

    def __init__(self, whole: Backbone, layers: nn.Module) -> None:
        super().__init__(whole.levels[-2:], mean=(0, 0, 0), std=(1, 1, 1))
        self.layers, self.pretrained = layers, whole.pretrained

    def features(self, pixels: Tensor, feedback: Sequence[Tensor] | None = None) -> list[Tensor]:
        return [self.layers(pixels)]


def levels_in_use(available: Sequence[int], wanted: Sequence[int]) -> list[int]:
    """Indices of the backbone strides that serve a model: those in its range, or else the nearest one."""
    last_at_stride = {stride: index for index, stride in enumerate(available)}
    inside = [index for stride, index in last_at_stride.items() if min(wanted) <= stride <= max(wanted)]
    return inside or [last_at_stride[min(last_at_stride, key=lambda stride: abs(stride - min(wanted)))]]
