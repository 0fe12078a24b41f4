"""One image with its objects, and the padding of several into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from detlab.data.pipeline.resize import MIN_SIDE
from detlab.data.table import Annotations
from detlab.structures import Batch, Targets

SIZE_MULTIPLE = 32
"""Batches are padded to a multiple of the deepest backbone stride, so that levels line up when upsampled."""


@dataclass(frozen=True)
class Sample:
    image: Tensor  # uint8 [H, W, 3]
    boxes: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 4)))  # [G, 4], inside the image
    labels: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    ignore: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))


def resample(pixels: NDArray[np.uint8], height: int, width: int) -> Tensor:
    """[H, W, 3] -> [height, width, 3], bilinear and antialiased."""
    image = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
    if image.shape[:2] == (height, width):
        return image
    resized = F.interpolate(image[None].permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=True)
    return resized[0].permute(1, 2, 0)


def load_sample(table: Annotations, row: int, height: int, width: int) -> Sample:
    image = resample(table.images.read(row, at_least=(height, width)), height, width)
    objects, limits = table.objects_of(row), np.tile([width, height], 2)
    boxes = (table.boxes[objects] * (limits / np.tile(table.sizes[row, ::-1], 2))).clip(0, limits)
    return Sample(image, boxes, table.labels[objects], table.crowd[objects])


def padded(sizes: NDArray[np.integer]) -> NDArray[np.integer]:
    return -(-sizes // SIZE_MULTIPLE) * SIZE_MULTIPLE


def collate(samples: Sequence[Sample], rows: Sequence[int] = ()) -> Batch:
    sizes = np.array([sample.image.shape[:2] for sample in samples])
    images = torch.zeros(len(samples), *padded(sizes.max(0)), 3, dtype=torch.uint8)
    shape = (len(samples), max(1, *(len(sample.boxes) for sample in samples)))
    boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (*shape, 1))
    labels, valid, ignore = np.zeros(shape, np.int64), np.zeros(shape, bool), np.zeros(shape, bool)
    for i, (sample, (height, width)) in enumerate(zip(samples, sizes, strict=True)):
        images[i, :height, :width] = sample.image
        usable = (sample.boxes[:, 2:] - sample.boxes[:, :2] >= MIN_SIDE).all(1)
        slots = slice(usable.sum())
        boxes[i, slots], labels[i, slots] = sample.boxes[usable], sample.labels[usable]
        valid[i, slots], ignore[i, slots] = ~sample.ignore[usable], sample.ignore[usable]
    targets = Targets(*map(torch.from_numpy, (boxes, labels, valid, ignore)))
    return Batch(images.permute(0, 3, 1, 2), torch.from_numpy(sizes), targets, tuple(rows))
