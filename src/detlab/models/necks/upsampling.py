"""Zhou et al., "Objects as Points", 2019, on a ResNet: the deepest map alone, doubled in size step by step.

Each step is a 3x3 convolution and a transposed one that starts as bilinear interpolation. The paper's 3x3 are
deformable, which `dcn` gives; they are slow on a CPU.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detlab.models.layers import RELU, BatchNorm
from detlab.models.necks.base import LevelAdapter, Neck, strides_between
from detlab.ops.convolution import Conv2d
from detlab.ops.deformable import DeformableConv2d, Deformation
from detlab.structures import Level


def _doubling(in_channels: int, channels: int, dcn: Deformation) -> nn.Sequential:
    conv = Conv2d(in_channels, channels, 3, padding=1, bias=False)
    enlarge = nn.ConvTranspose2d(channels, channels, 4, stride=2, padding=1, bias=False)
    taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
    enlarge.weight = nn.Parameter(torch.eye(channels)[..., None, None] * taps.outer(taps))
    first = conv if dcn == "none" else DeformableConv2d(conv, dcn=dcn)
    return nn.Sequential(first, BatchNorm(channels), RELU(), enlarge, BatchNorm(channels), RELU())


class Upsampling(Neck):
    """The steps are 256, 128 and 64 channels wide at strides 16, 8 and 4, and never narrower than `width`."""

    def __init__(
        self, given: Sequence[Level], strides: Sequence[int], width: int, *, dcn: Deformation = "none"
    ) -> None:
        super().__init__(strides, width)
        chain, self.steps = [given[-1]], nn.ModuleList()
        for stride in reversed(strides_between(strides[0], given[-1].stride // 2)):
            chain.insert(0, Level(stride, max(width, 16 * stride)))
            self.steps.append(_doubling(chain[1].channels, chain[0].channels, dcn))
        self.adapter = LevelAdapter(chain, self.levels)

    @classmethod
    def reads(cls, strides: Sequence[int]) -> list[int]:
        return [32]

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        chain = [maps[-1]]
        for step in self.steps:
            chain.insert(0, step(chain[0]))
        return self.adapter(chain)
