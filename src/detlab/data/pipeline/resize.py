"""The one rule for an image's size at the network's input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type ResizeMode = Literal["longest", "shortest", "stretch"]

type Convention = Literal["detlab", "torchvision", "transformers", "effdet"]
"""Whose resizing to repeat, for their published weights. The others decode every pixel and round sizes down;
torchvision does not antialias, and effdet pads to a square."""

MIN_SIDE = 1.0
"""A box narrower than this many input pixels shows nothing to learn, and its logarithm would swamp the loss."""

SIZE_MULTIPLE = 32
"""Batches are padded to a multiple of the deepest backbone stride, so that levels line up when upsampled."""


def padded(sizes: NDArray[np.integer], multiple: int = SIZE_MULTIPLE) -> NDArray[np.integer]:
    return np.maximum(-(-sizes // multiple) * multiple, SIZE_MULTIPLE)


@dataclass(frozen=True)
class Resize:
    """`size` is the length of the longest side, of the shortest (the longest capped by `max_size`), or of both."""

    size: int
    mode: ResizeMode = "longest"
    max_size: int | None = None
    convention: Convention = "detlab"

    @property
    def multiple(self) -> int:
        """What a batch's sides are padded to. A stretched image has the very size asked for, as SSD300 needs."""
        if (self.convention, self.mode) == ("effdet", "longest"):
            return self.size
        return 1 if self.mode == "stretch" else SIZE_MULTIPLE

    @property
    def is_fixed(self) -> bool:
        """Whether every image is padded to the same shape."""
        return self.mode == "stretch" or (self.convention, self.mode) == ("effdet", "longest")

    @property
    def antialiases(self) -> bool:
        return self.convention != "torchvision"

    def __call__(self, sizes: NDArray[np.integer]) -> NDArray[np.int64]:
        """Original heights and widths [..., 2] -> those at the input."""
        if self.mode == "stretch":
            return np.full(sizes.shape, self.size)
        longest, shortest = sizes.max(-1, keepdims=True), sizes.min(-1, keepdims=True)
        scale = self.size / (longest if self.mode == "longest" else shortest)
        if self.max_size:
            scale = np.minimum(scale, self.max_size / longest)
        scaled = sizes * scale
        if self.convention == "transformers":  # it sets the shorter side, and derives the other
            scaled = np.where(sizes == shortest, scaled.round(), np.floor(scaled + 1e-9))
        return np.maximum(1, scaled.round() if self.convention == "detlab" else scaled).astype(np.int64)
