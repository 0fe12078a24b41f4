"""Random changes to a training image, which its boxes follow."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from detlab.data.pipeline.samples import Sample, load_sample
from detlab.data.table import Annotations
from detlab.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Zoom = Annotated[float, Field(ge=0.05, le=8)]

GREY = 114  # ImageNet's mean brightness, for the border around an image that was zoomed out
MIN_VISIBLE = 0.4  # an object with less of its box left by a crop is neither learned nor taken for background
LUMA = np.array([0.299, 0.587, 0.114])


class Augment(Settings):
    flip: Share = 0.0  # the chance of a left-right flip
    zoom: tuple[Zoom, Zoom] = (
        1.0,
        1.0,
    )  # the image is scaled by a factor in this range, then cropped or padded back
    brightness: Share = 0.0  # these three are multiplied by up to 1 ± the value
    contrast: Share = 0.0
    saturation: Share = 0.0
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.0  # in turns of the colour wheel

    def sample(
        self, table: Annotations, row: int, height: int, width: int, rng: np.random.Generator
    ) -> Sample:
        # The zoom joins the resize, so that the image is resampled once.
        zoom = math.exp(rng.uniform(*sorted(np.log(self.zoom))))
        sample = load_sample(table, row, max(1, round(height * zoom)), max(1, round(width * zoom)))
        if self.brightness or self.contrast or self.saturation or self.hue:
            reach = (self.brightness, self.contrast, self.saturation, self.hue)
            sample = recolour(sample, *(rng.uniform(-1, 1, 4) * reach + (1, 1, 1, 0)))
        slack = np.array([height, width]) - sample.image.shape[:2]
        top, left = (slack * rng.random(2)).round().astype(int)
        sample = place(sample, height, width, top, left)
        return flip(sample) if rng.random() < self.flip else sample


def flip(sample: Sample) -> Sample:
    boxes = sample.boxes.copy()
    boxes[:, [0, 2]] = sample.image.shape[1] - sample.boxes[:, [2, 0]]
    return replace(sample, image=sample.image.flip(1), boxes=boxes)


def place(sample: Sample, height: int, width: int, top: int, left: int) -> Sample:
    """Put the image's corner at (left, top) of a canvas: a crop where those are negative, else a border."""
    own_height, own_width = sample.image.shape[:2]
    if (own_height, own_width, top, left) == (height, width, 0, 0):
        return sample
    margins = (0, 0, left, width - own_width - left, top, height - own_height - top)
    moved = sample.boxes + np.tile([left, top], 2)
    boxes = moved.clip(0, np.tile([width, height], 2))
    before, after = ((b[:, 2:] - b[:, :2]).prod(1) for b in (moved, boxes))
    image = torch.nn.functional.pad(sample.image, margins, value=GREY)
    return replace(sample, image=image, boxes=boxes, ignore=sample.ignore | (after < MIN_VISIBLE * before))


def recolour(sample: Sample, brightness: float, contrast: float, saturation: float, hue: float) -> Sample:
    """All four are affine in RGB, so they make one matrix and one pass over the pixels."""
    to_grey = np.tile(LUMA, (3, 1))
    cos, sin = math.cos(2 * math.pi * hue), math.sin(2 * math.pi * hue)
    around_grey_axis = np.cross(np.eye(3), np.ones(3) / math.sqrt(3))
    rotation = cos * np.eye(3) + (1 - cos) / 3 + sin * around_grey_axis
    matrix = brightness * contrast * (to_grey + saturation * (np.eye(3) - to_grey)) @ rotation
    offset = brightness * (1 - contrast) * (sample.image[::8, ::8].numpy().mean((0, 1)) @ LUMA)
    pixels = sample.image.reshape(-1, 3).float() @ torch.from_numpy(matrix.T).float()
    return replace(sample, image=pixels.add_(offset + 0.5).clamp_(0, 255).byte().view(sample.image.shape))
