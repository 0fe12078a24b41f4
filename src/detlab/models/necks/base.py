"""What every neck promises, and the adapter that keeps the promise for it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import torch.nn.functional as F
from torch import Tensor, nn

from detlab.models.backbones.base import Backbone
from detlab.ops.convolution import Conv2d
from detlab.structures import Level

type Fusion = Literal["level", "max", "soft"]
"""How a region reads a pyramid: from the level that suits its size, or from all by their maximum or a learned sum."""


def linear_conv(in_channels: int, out_channels: int, size: int, stride: int = 1) -> Conv2d:
    """A convolution initialised to keep its input's variance, as suits one with no activation after it."""
    conv = Conv2d(in_channels, out_channels, size, stride, padding=size // 2)
    nn.init.kaiming_uniform_(conv.weight, a=1)
    assert conv.bias is not None
    nn.init.zeros_(conv.bias)
    return conv


def projection(in_channels: int, out_channels: int) -> nn.Module:
    """A 1x1 convolution where the widths differ, and otherwise nothing."""
    return nn.Identity() if in_channels == out_channels else linear_conv(in_channels, out_channels, 1)


def strides_between(finest: int, coarsest: int) -> list[int]:
    """The powers of two from one to the other, inclusive."""
    return [finest << i for i in range((coarsest // finest).bit_length())]


class Neck(nn.Module):
    """Maps the backbone's list of levels to one map for each of the model's strides.

    The maps have `width` channels, unless the neck has widths of its own and puts those in `levels`.
    """

    roi_fusion: ClassVar[Fusion] = "level"
    """The one that its paper uses."""

    auxiliary_levels: Sequence[Level] = ()
    """Of further maps, which a region detector should be able to detect from as well."""

    def __init__(self, strides: Sequence[int], width: int) -> None:
        super().__init__()
        self.levels = [Level(stride, width) for stride in strides]

    @classmethod
    def reads(cls, strides: Sequence[int]) -> list[int]:
        """The strides to ask of the backbone for a model with these. It gives those that it has."""
        return strides_between(strides[0], max(strides[-1], 32))

    @property
    def runs_backbone(self) -> bool:
        """Whether it needs the backbone itself, and not only its maps."""
        return type(self).extract is not Neck.extract

    def attach(self, make_backbone: Callable[[], Backbone]) -> None:
        """Called once after construction, for a neck that needs backbones of its own."""

    def extract(self, backbone: Backbone, images: Tensor, sizes: Tensor) -> list[Tensor]:
        """uint8 [B, 3, H, W] and true sizes [B, 2] -> one map for each of `levels`. Detectors call this."""
        return self(backbone(images, sizes))

    def extract_with_auxiliary(
        self, backbone: Backbone, images: Tensor, sizes: Tensor
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Also a map for each of `auxiliary_levels`."""
        return self.extract(backbone, images, sizes), []


def strides_to_read(neck: type[Neck], strides: Sequence[int], settings: Mapping[str, Any]) -> list[int]:
    """Call `neck.reads` with those of the neck's settings that it names, as `single` names its stride."""
    named = inspect.signature(neck.reads).parameters
    return neck.reads(strides, **{name: value for name, value in settings.items() if name in named})


class SameWidth(Neck):
    """Brings a neck with widths of its own to one width, for a head that all levels share."""

    def __init__(self, neck: Neck, width: int) -> None:
        super().__init__([level.stride for level in neck.levels], width)
        self.neck = neck
        self.projections = nn.ModuleList(projection(level.channels, width) for level in neck.levels)

    def attach(self, make_backbone: Callable[[], Backbone]) -> None:
        self.neck.attach(make_backbone)

    def extract(self, backbone: Backbone, images: Tensor, sizes: Tensor) -> list[Tensor]:
        return self._project(self.neck.extract(backbone, images, sizes))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return self._project(self.neck(maps))

    def _project(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [project(x) for project, x in zip(self.projections, maps, strict=True)]


class LevelAdapter(nn.Module):
    """Brings any levels to the wanted ones.

    A 1x1 convolution corrects the width. Coarser levels come from a chain of strided convolutions, as
    RetinaNet's P6 and P7 do; finer ones by bilinear upsampling. Maps of any shape will do, since none is
    combined with another. A given level that no wanted one comes from is left unread.
    """

    def __init__(
        self, given: Sequence[Level], wanted: Sequence[Level], top_channels: int | None = None
    ) -> None:
        """`top_channels` is the width of the `top` map that `forward` gets, if it gets one."""
        super().__init__()
        self.strides = [level.stride for level in given]
        self.wanted = [level.stride for level in wanted]
        width, coarsest = wanted[0].channels, given[-1].stride
        self.sources = {
            stride: next(i for i, level in enumerate(given) if level.stride >= stride)
            for stride in self.wanted
            if stride <= coarsest
        }
        self.projections = nn.ModuleList(projection(given[i].channels, width) for i in self.sources.values())
        halvings = max(0, (self.wanted[-1] // coarsest).bit_length() - 1)
        first = top_channels or given[-1].channels
        self.extras = nn.ModuleList(
            linear_conv(width if i else first, width, 3, stride=2) for i in range(halvings)
        )

    def forward(self, maps: Sequence[Tensor], top: Tensor | None = None) -> list[Tensor]:
        by_stride = {}
        for (stride, source), project in zip(self.sources.items(), self.projections, strict=True):
            x, factor = project(maps[source]), self.strides[source] // stride
            by_stride[stride] = F.interpolate(x, scale_factor=factor, mode="bilinear") if factor > 1 else x
        x = maps[-1] if top is None else top
        for i, halve in enumerate(self.extras):
            x = by_stride[self.strides[-1] << (i + 1)] = halve(F.relu(x) if i else x)
        return [by_stride[stride] for stride in self.wanted]


class NoNeck(Neck):
    """The backbone's own levels, with nothing passed between them."""

    def __init__(self, given: Sequence[Level], strides: Sequence[int], width: int) -> None:
        super().__init__(strides, width)
        self.adapter = LevelAdapter(given, self.levels)

    @classmethod
    def reads(cls, strides: Sequence[int]) -> list[int]:
        return list(strides)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return self.adapter(maps)


class OwnWidths(NoNeck):
    """The same, but a map that the model wants as it is keeps its width too. It suits an hourglass."""

    def __init__(self, given: Sequence[Level], strides: Sequence[int], width: int) -> None:
        super().__init__(given, strides, width)
        if [level.stride for level in given] == list(strides):
            self.levels = [Level(strides[0], width), *given[1:]]
            self.adapter.projections = self.adapter.projections[:1].extend(nn.Identity() for _ in given[1:])
