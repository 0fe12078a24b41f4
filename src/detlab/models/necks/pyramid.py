"""What the necks that pass features between levels share: serving a model that has few levels, or others."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from detlab.models.layers import resize_like
from detlab.models.necks.base import LevelAdapter, Neck, strides_between
from detlab.structures import Level


def coarsen(x: Tensor, halvings: int) -> Tensor:
    """Max-pool a map to the level `halvings` above its own. Any other count leaves it as it is."""
    return F.max_pool2d(x, 2**halvings, ceil_mode=True) if halvings > 0 else x


def merge_spare(maps: Sequence[Tensor], kept: range) -> list[Tensor]:
    """The maps at the indices `kept`. Each of the others is resized and averaged into the nearest of them."""
    groups = {index: [maps[index]] for index in kept}
    for index, x in enumerate(maps):
        if index not in kept:
            nearest = min(max(index, kept[0]), kept[-1])
            groups[nearest].append(resize_like(coarsen(x, nearest - index), maps[nearest]))
    return [sum(spare, own) / (1 + len(spare)) if spare else own for own, *spare in groups.values()]


def strides_up_to(given: Sequence[Level], coarsest: int) -> list[int]:
    """The backbone's strides, and further ones up to `coarsest`."""
    return [level.stride for level in given] + strides_between(2 * given[-1].stride, coarsest)


class Pyramid(Neck):
    """Works on maps at the strides `inner`, which `select` then turns into the model's levels."""

    def __init__(
        self, inner: Sequence[int], strides: Sequence[int], width: int, top_channels: int | None = None
    ) -> None:
        """`top_channels` is as for `LevelAdapter`."""
        super().__init__(strides, width)
        first, last = (sum(own < stride for own in inner[:-1]) for stride in (strides[0], strides[-1]))
        self.kept = range(first, last + 1)
        self.adapter = LevelAdapter([Level(inner[i], width) for i in self.kept], self.levels, top_channels)

    @classmethod
    def reads(cls, strides: Sequence[int]) -> list[int]:
        """A model with one level, or only coarse ones, would leave nothing to combine, so it reads from 8."""
        too_few = len(strides) == 1 or strides[0] >= 32
        return super().reads([min(strides[0], 8), strides[-1]] if too_few else strides)

    def select(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Outputs that the model has no level for are merged in, so that every layer has a part to play."""
        return self.adapter(merge_spare(maps, self.kept))
