"""Ghiasi et al., "NAS-FPN: Learning Scalable Feature Pyramid Architecture for Object Detection", 2019.

The search found its cells for P3 to P7. Here they take the five levels from the finest that the neck reads,
and a model's further levels grow from the fifth.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import PositiveInt
from torch import Tensor, nn

from detlab.models.layers import conv_norm_act, resize_like
from detlab.models.necks.base import strides_between
from detlab.models.necks.pyramid import Pyramid, coarsen, merge_spare
from detlab.structures import Level

LEVELS = range(3, 8)


class Cell(NamedTuple):
    """Merges two maps at its level. A map's name ends in its level; P is an input and O an output."""

    name: str
    operation: Literal["sum", "gate"]
    coarser: str
    finer: str
    plus: str | None = None
    """An input that no cell reads is added to the output of its own level."""


CELLS = (
    Cell("A4", "gate", "P6", "P4"),
    Cell("B4", "sum", "A4", "P4"),
    Cell("O3", "sum", "B4", "P3"),
    Cell("O4", "sum", "B4", "O3"),
    Cell("O5", "gate", "O4", "O3", plus="P5"),
    Cell("O7", "gate", "O5", "B4", plus="P7"),
    Cell("O6", "gate", "O7", "O5"),
)


def gate(coarser: Tensor, finer: Tensor) -> Tensor:
    """The paper's global pooling: the map with more meaning decides how much each channel takes of the other."""
    return coarser.addcmul(finer, coarser.amax((2, 3), keepdim=True).sigmoid())


class MergingCells(nn.Module):
    """One pass through the seven cells, each ending in ReLU, a 3x3 convolution and a batch norm."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convs = nn.ModuleDict(
            {cell.name: conv_norm_act(width, width, 3, activation=nn.Identity) for cell in CELLS}
        )

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        maps = {f"P{level}": x for level, x in zip(LEVELS, inputs, strict=True)}
        for cell in CELLS:
            level = int(cell.name[-1])
            coarser, finer = (
                resize_like(coarsen(maps[source], level - int(source[-1])), maps[f"P{level}"])
                for source in (cell.coarser, cell.finer)
            )
            x = gate(coarser, finer) if cell.operation == "gate" else coarser + finer
            if cell.plus:
                x = x + maps[cell.plus]
            maps[cell.name] = self.convs[cell.name](x.relu_())
        return [maps[f"O{level}"] for level in LEVELS]


class NASFPN(Pyramid):
    def __init__(
        self, given: Sequence[Level], strides: Sequence[int], width: int, *, repeats: PositiveInt = 7
    ) -> None:
        finest = given[0].stride
        super().__init__(strides_between(finest, finest << (len(LEVELS) - 1)), strides, width)
        self.laterals = nn.ModuleList(
            conv_norm_act(level.channels, width, 1, activation=nn.Identity) for level in given
        )
        self.stacks = nn.Sequential(*(MergingCells(width) for _ in range(repeats)))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        inputs = [lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)]
        while len(inputs) < len(LEVELS):
            inputs.append(coarsen(inputs[-1], 1))
        return self.select(self.stacks(merge_spare(inputs, range(len(LEVELS)))))
