"""The one rule for an image's size at the network's input, and the one resampling that brings it there."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

ResizeMode = Literal["longest", "shortest", "stretch"]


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


def resample(pixels: NDArray[np.uint8], height: int, width: int) -> Tensor:
    """[H, W, 3] -> [height, width, 3], bilinear and antialiased."""
    image = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
    if image.shape[:2] == (height, width):
        return image
    resized = F.interpolate(image[None].permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=True)
    return resized[0].permute(1, 2, 0)
