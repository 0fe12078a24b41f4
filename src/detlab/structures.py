"""The records that parts hand each other. Boxes are float32 pixel corners, and labels run from 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

BACKGROUND = -1
"""The label of a prior that has no object."""

SMALLEST_SIDE = 32
"""Of an image that every backbone accepts."""


class Level(NamedTuple):
    """What a backbone or neck reports about one of its feature maps."""

    stride: int
    channels: int


@dataclass(frozen=True)
class TensorRecord:
    """A record whose tensors move between devices together."""

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors = {name: function(value) for name, value in values.items() if isinstance(value, Tensor)}
        records = {
            name: value.map(function) for name, value in values.items() if isinstance(value, TensorRecord)
        }
        return replace(self, **tensors, **records)

    def to(self, device: torch.device | str) -> Self:
        # A copy to the host that does not block may be read before it has arrived.
        return self.map(lambda tensor: tensor.to(device, non_blocking=torch.device(device).type == "cuda"))

    def pin_memory(self) -> Self:
        return self.map(Tensor.pin_memory)


@dataclass(frozen=True)
class PackedMasks(TensorRecord):
    """The masks of B x G objects at the input's resolution. Each is cut to a window, so none is padded."""

    pixels: Tensor  # bool [P] a False, and then the windows one after another, each row by row
    starts: Tensor  # [B, G] where each window starts in `pixels`
    windows: Tensor  # [B, G, 4] whole-pixel corners; empty for padding, and for an object that has only a box

    @property
    def present(self) -> Tensor:
        """[B, G] whether the object has a mask."""
        return self.windows[..., 2] > self.windows[..., 0]

    def at(self, images: Tensor, slots: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
        """Whether pixel (x, y) belongs to the object in that slot of that image. The four indices broadcast."""
        left, top, right, bottom = self.windows[images, slots].unbind(-1)
        inside = (xs >= left) & (xs < right) & (ys >= top) & (ys < bottom)
        return self.pixels[(self.starts[images, slots] + (ys - top) * (right - left) + xs - left) * inside]


@dataclass(frozen=True)
class Regions(TensorRecord):
    """Boxes of B images, padded to R > 0 each."""

    boxes: Tensor  # [B, R, 4]; padding holds a unit box
    valid: Tensor  # [B, R]

    @classmethod
    def of(cls, boxes: Tensor, valid: Tensor | bool = True) -> Self:
        """A box with no area, or that is not a number, becomes padding."""
        usable = (boxes[..., 2:] - boxes[..., :2] >= 1e-3).all(-1) & valid
        unit = (torch.arange(4, device=boxes.device) >= 2).to(boxes.dtype)
        return cls(torch.where(usable[..., None], boxes, unit), usable)

    @classmethod
    def padded(cls, each: Sequence[Tensor], most: int | None = None) -> Self:
        """From each image's [n, 4]."""
        most = most or max(1, *map(len, each))
        return cls.of(torch.stack([F.pad(boxes, (0, 0, 0, most - len(boxes))) for boxes in each]))

    def of_image(self, index: int) -> Self:
        """As a batch of one, without the padding that its batch mates brought."""
        if torch.compiler.is_exporting():  # there it has no mates, and its padding keeps every shape fixed
            return self
        return self.padded([self.boxes[index][self.valid[index]]])


@dataclass(frozen=True)
class Targets(TensorRecord):
    """The objects of B images, padded to G > 0 slots each and never truncated."""

    boxes: Tensor  # [B, G, 4]; padding holds a unit box, harmless in a log or a division
    labels: Tensor  # [B, G]
    valid: Tensor  # [B, G] an object to learn
    ignore: Tensor  # [B, G] a region that is neither object nor background, such as a crowd
    # [B] the class of an image that has a label but no boxes, -1 for the others; None without such data
    image_labels: Tensor | None = None
    masks: PackedMasks | None = None  # only for a model that asks for them
    proposals: Regions | None = None  # found beforehand and moved with the image, for a model that asks


@dataclass(frozen=True)
class Batch(TensorRecord):
    images: Tensor  # uint8 [B, 3, H, W], padded at the right and the bottom
    sizes: Tensor  # [B, 2] height and width before padding
    targets: Targets
    rows: tuple[int, ...] = ()  # each image's row in its annotation table, which has its id and original size
    colours: Tensor | None = None  # [B, 3, 4] a change of each image's colours that is left to the device

    def padded_to(self, height: int, width: int) -> Self:
        rows, columns = height - self.images.shape[2], width - self.images.shape[3]
        pixels = F.pad(self.images.permute(0, 2, 3, 1), (0, 0, 0, columns, 0, rows))
        return replace(self, images=pixels.permute(0, 3, 1, 2))

    def of_images(self, indices: list[int]) -> Self:
        """Those images alone, cut to the largest of them, and with their boxes but no masks or proposals."""
        if torch.compiler.is_exporting():  # there it is one image, cut already
            return self
        height, width = self.sizes[indices].amax(0).clamp(min=SMALLEST_SIDE).tolist()
        targets = replace(self.targets, masks=None, proposals=None).map(lambda values: values[indices])
        return type(self)(self.images[indices, :, :height, :width], self.sizes[indices], targets)


@dataclass(frozen=True)
class Detections(TensorRecord):
    """What was found in one image, best first."""

    boxes: Tensor  # [D, 4]
    scores: Tensor  # [D]
    labels: Tensor  # [D]
    masks: Tensor | None = None  # [D, M, M] probabilities, each spread over its box

    def at(self, index: Tensor) -> Self:
        return self.map(lambda values: values[index])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{name: torch.cat([getattr(part, name) for part in parts]) for name in names})
