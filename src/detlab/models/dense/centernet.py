"""CenterNet. Zhou et al., "Objects as Points", 2019: a heat map of centres, whose local peaks are the detections.

The paper weights its size loss by 0.1 beside the offset's 1. We predict a tenth of the size instead: the same L1 loss,
with no weight that another box loss would have to know of.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from detlab.models.dense.coders import Coder
from detlab.models.dense.detector import DenseDetector, DenseOutputs
from detlab.models.dense.heads import HeadOutputs, as_rows, hidden_conv, output_conv
from detlab.models.dense.levels import LevelNumber
from detlab.models.dense.priors import Grid, Priors
from detlab.models.parts import Parts
from detlab.ops.boxes import centres_and_sizes, corners
from detlab.settings import Share

SIZE_UNIT = 10  # cells


class PointCoder(Coder):
    """The centre's offset from its cell's, in cells, and the width and height."""

    def encode(self, boxes: Tensor, grid: Grid) -> Tensor:
        centres, sizes = centres_and_sizes(boxes)
        return torch.cat([(centres - grid.centres) / grid.cells, sizes / (SIZE_UNIT * grid.cells)], dim=-1)

    def decode(self, offsets: Tensor, grid: Grid) -> Tensor:
        shift, sizes = offsets.split(2, dim=-1)
        return corners(grid.centres + shift * grid.cells, sizes.abs() * (SIZE_UNIT * grid.cells))


class BranchHead(nn.Module):
    """A branch each for heat, offset and size: a 3x3 convolution, a ReLU and a 1x1."""

    def __init__(self, width: int, hidden: int, class_bias: Tensor) -> None:
        super().__init__()
        self.heat, self.offset, self.size = (
            nn.Sequential(
                hidden_conv(width, hidden), nn.ReLU(inplace=True), output_conv(hidden, bias, size=1)
            )
            for bias in (class_bias, torch.zeros(2), torch.ones(2))
        )

    def forward(self, levels: Sequence[Tensor]) -> HeadOutputs:
        (x,) = levels
        heat = self.heat(x)
        offsets = torch.cat([as_rows([self.offset(x)], 2), as_rows([self.size(x)], 2)], dim=-1)
        return HeadOutputs(as_rows([heat], heat.shape[1]), offsets)


class CenterNet(DenseDetector):
    def ranked_scores(self, outputs: DenseOutputs) -> Tensor:
        """Only a cell that is the highest of its 3x3 neighbourhood keeps its score, which replaces NMS."""
        rows, columns, _ = outputs.grid.layouts[0]
        heat = self.scores(outputs).unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        return as_rows([heat * (heat == F.max_pool2d(heat, 3, stride=1, padding=1))], heat.shape[1])


def centernet(
    parts: Parts,
    *,
    level: LevelNumber = 2,
    width: PositiveInt = 64,
    head_width: PositiveInt = 64,
    score_threshold: Share = 0.01,
) -> CenterNet:
    stride = 2**level
    backbone, neck = parts.features([stride], width)
    priors = Priors([stride], [torch.full((1, 2), SIZE_UNIT * stride)])
    class_loss = parts.class_loss()
    head = BranchHead(width, head_width, class_loss.initial_bias())
    return CenterNet(parts, backbone, neck, head, priors, PointCoder(), class_loss, score_threshold)
