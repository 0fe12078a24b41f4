"""What every source of proposals promises."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

from pydantic import PositiveInt
from torch import Tensor, nn

from detlab.ops.roi import Maps
from detlab.structures import Batch, Regions

type Count = PositiveInt | Literal["auto"]
"""Proposals for an image. `auto` leaves it to the model, which goes by `max_dets`."""


class Proposed(NamedTuple):
    regions: Regions  # best first
    scores: Tensor  # [B, R] from 0 to 1
    terms: dict[str, Tensor]  # of the loss


class Proposals(nn.Module, ABC):
    learned: ClassVar[bool]
    """Whether it reads the neck's levels, and has a loss."""

    def __init__(self, count: Count) -> None:
        super().__init__()
        self._count = count

    def count(self, usual: int) -> int:
        return usual if self._count == "auto" else self._count

    @abstractmethod
    def forward(self, batch: Batch, levels: Maps, count: int, learning: bool) -> Proposed:
        """`levels` is empty if nothing reads it. There are loss terms only while `learning`."""
