"""What a predictor returns for one image."""

from dataclasses import dataclass, field
from functools import cached_property

import hotcoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from detlab.data.drawing import draw_boxes, tinted


@dataclass(frozen=True, eq=False)
class Result:
    """N detections, best first."""

    boxes: NDArray[np.float64]  # [N, 4] x1, y1, x2, y2 in the upright image's pixels
    scores: NDArray[np.float64]
    labels: NDArray[np.int64]  # indices into `class_names`
    class_names: tuple[str, ...] = field(repr=False)
    image: NDArray[np.uint8] = field(repr=False)  # upright RGB [H, W, 3]
    run_lengths: list[bytes] | None = field(
        default=None, repr=False
    )  # the masks, as COCO's compressed counts

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        """Of each detection's class."""
        return [self.class_names[label] for label in self.labels]

    @property
    def size(self) -> list[int]:
        """The image's height and width."""
        return list(self.image.shape[:2])

    @cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """[N, H, W], or None from a model without them. They take that memory only once asked for."""
        if self.run_lengths is None:
            return None
        masks = np.empty((len(self), *self.size), bool)
        for row, counts in enumerate(self.run_lengths):
            masks[row] = hotcoco.mask.decode({"size": self.size, "counts": counts})
        return masks

    def draw(self) -> Image.Image:
        """A copy of the image with boxes, names, scores and masks. A tiny one is enlarged, for legible text."""
        pixels = (
            tinted(self.image, self.run_lengths, self.labels, self.size) if self.run_lengths else self.image
        )
        return draw_boxes(pixels, self.boxes, self.labels, self.class_names, self.scores)
