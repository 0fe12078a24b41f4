"""What the necks of YOLOv3 and YOLOv5 share: each coarser level is twice as wide."""

from collections.abc import Sequence

from torch import Tensor

from detlab.models.necks.base import LevelAdapter, Neck
from detlab.structures import Level

MAX_WIDENING = 4  # the papers have three levels


class WideningNeck(Neck):
    """Works at the backbone's strides, with `widths` channels, and keeps the levels `kept` of them.

    The model's finest level has `width` channels, and so have those that lie outside the backbone's strides.
    """

    def __init__(self, given: Sequence[Level], strides: Sequence[int], width: int) -> None:
        super().__init__(strides, width)
        first, last = (sum(own.stride < stride for own in given[:-1]) for stride in (strides[0], strides[-1]))
        self.kept = range(first, last + 1)
        self.widths = [
            max(2, int(width * min(own.stride / given[first].stride, MAX_WIDENING))) for own in given
        ]
        self.own = [Level(given[i].stride, self.widths[i]) for i in self.kept]
        by_stride = {level.stride: level for level in self.own}
        self.missing = [level for level in self.levels if level.stride not in by_stride]
        self.adapter = LevelAdapter(self.own, self.missing) if self.missing else None
        self.levels = [by_stride.get(level.stride, level) for level in self.levels]

    def complete(self, maps: list[Tensor]) -> list[Tensor]:
        """The kept maps -> the model's."""
        made = self.adapter(maps) if self.adapter else []
        by_level = dict(zip(self.own + self.missing, maps + made, strict=True))
        return [by_level[level] for level in self.levels]
