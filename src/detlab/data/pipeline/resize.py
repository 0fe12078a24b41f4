"""The one rule for an image's size at the network's input."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

ResizeMode = Literal["longest", "shortest", "stretch"]

MIN_SIDE = 1.0
"""A box narrower than this many input pixels shows nothing to learn, and its logarithm would swamp the loss."""


@dataclass(frozen=True)
class Resize:
    """`size` is the length of the longest side, of the shortest (the longest capped by `max_size`), or of both."""

    size: int
    mode: ResizeMode = "longest"
    max_size: int | None = None

    def __call__(self, sizes: NDArray[np.integer]) -> NDArray[np.int64]:
        """Original heights and widths [..., 2] -> those at the input."""
        if self.mode == "stretch":
            return np.full(sizes.shape, self.size)
        longest, shortest = sizes.max(-1, keepdims=True), sizes.min(-1, keepdims=True)
        scale = self.size / (longest if self.mode == "longest" else shortest)
        if self.max_size:
            scale = np.minimum(scale, self.max_size / longest)
        return np.maximum(1, (sizes * scale).round()).astype(np.int64)
