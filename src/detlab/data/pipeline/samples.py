"""One image with its objects, and the padding of several into a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from detlab.data.pipeline.resize import MIN_SIDE, SIZE_MULTIPLE, Convention, padded
from detlab.data.table import Annotations
from detlab.structures import Batch, PackedMasks, Regions, Targets


class Mask(NamedTuple):
    """The part of an object's mask that its box covers, and where that lies in the image."""

    left: int
    top: int
    pixels: NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    image: Tensor  # uint8 [H, W, 3]
    boxes: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 4)))  # [G, 4], inside the image
    labels: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    ignore: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    masks: tuple[Mask | None, ...] | None = None  # where asked for; None for an object that has only a box
    proposals: NDArray[np.float64] | None = None  # [K, 4] inside the image, where the table has them
    colour: NDArray[np.float64] | None = None  # [3, 4] a change of colours that is still to be made


def with_objects_of(samples: Sequence[Sample], image: Tensor) -> Sample:
    """The objects of all the samples, on an image that was made from theirs."""
    boxes, labels, ignore = map(
        np.concatenate, zip(*((s.boxes, s.labels, s.ignore) for s in samples), strict=True)
    )
    masks = None if samples[0].masks is None else tuple(mask for s in samples for mask in s.masks or ())
    proposals = [s.proposals for s in samples if s.proposals is not None]
    return Sample(image, boxes, labels, ignore, masks, np.concatenate(proposals) if proposals else None)


def resample(pixels: NDArray[np.uint8], height: int, width: int, antialias: bool = True) -> Tensor:
    """[H, W, 3] -> [height, width, 3], bilinear."""
    image = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
    if image.shape[:2] == (height, width):
        return image
    resized = F.interpolate(
        image[None].permute(0, 3, 1, 2), (height, width), mode="bilinear", antialias=antialias
    )
    return resized[0].permute(1, 2, 0)


def scaled_boxes(table: Annotations, row: int, height: float, width: float) -> NDArray[np.float64]:
    """An image's boxes [G, 4], clipped to it, when it has this size."""
    limits = np.array([width, height] * 2)
    return (table.boxes[table.objects_of(row)] * (limits / np.tile(table.sizes[row, ::-1], 2))).clip(
        0, limits
    )


def load_sample(
    table: Annotations, row: int, height: int, width: int, convention: Convention = "detlab"
) -> Sample:
    pixels = table.images.read(row, at_least=(height, width) if convention == "detlab" else None)
    image = resample(pixels, height, width, antialias=convention != "torchvision")
    objects, boxes = table.objects_of(row), scaled_boxes(table, row, height, width)
    proposals = table.proposals.at(row, height, width) if table.proposals else None
    return Sample(image, boxes, table.labels[objects], table.crowd[objects], proposals=proposals)


def learnable(boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.all(boxes[:, 2:] - boxes[:, :2] >= MIN_SIDE, axis=1)


def collate(
    samples: Sequence[Sample],
    rows: Sequence[int] = (),
    multiple: int = SIZE_MULTIPLE,
    image_labels: NDArray[np.int64] | None = None,
) -> Batch:
    sizes = np.array([sample.image.shape[:2] for sample in samples])
    extent = padded(sizes.max(0), multiple)
    # NumPy fills and copies bytes several times as quickly as PyTorch.
    images = (np.empty if (sizes == extent).all() else np.zeros)((len(samples), *extent, 3), np.uint8)
    shape = (len(samples), max(1, *(len(sample.boxes) for sample in samples)))
    boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (*shape, 1))
    labels, valid, ignore = np.zeros(shape, np.int64), np.zeros(shape, bool), np.zeros(shape, bool)
    for i, (sample, (height, width)) in enumerate(zip(samples, sizes, strict=True)):
        images[i, :height, :width] = sample.image.numpy()
        usable = learnable(sample.boxes)
        slots = slice(usable.sum())
        boxes[i, slots], labels[i, slots] = sample.boxes[usable], sample.labels[usable]
        valid[i, slots], ignore[i, slots] = ~sample.ignore[usable], sample.ignore[usable]
    targets = Targets(
        torch.from_numpy(boxes),
        torch.from_numpy(labels),
        torch.from_numpy(valid),
        torch.from_numpy(ignore),
        image_labels=None if image_labels is None else torch.from_numpy(image_labels),
        masks=None if samples[0].masks is None else _packed_masks(samples, shape),
        proposals=_padded_proposals(samples),
    )
    pending = [sample.colour for sample in samples if sample.colour is not None]
    colours = torch.from_numpy(np.stack(pending)).float() if pending else None
    return Batch(
        torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(sizes), targets, tuple(rows), colours
    )


def _padded_proposals(samples: Sequence[Sample]) -> Regions | None:
    if all(sample.proposals is None for sample in samples):
        return None
    each = (np.zeros((0, 4)) if sample.proposals is None else sample.proposals for sample in samples)
    return Regions.padded([torch.from_numpy(boxes).float() for boxes in each])


def _packed_masks(samples: Sequence[Sample], shape: tuple[int, int]) -> PackedMasks:
    windows, starts = np.zeros((*shape, 4), np.int64), np.zeros(shape, np.int64)
    parts, end = [np.zeros(1, bool)], 1
    for i, sample in enumerate(samples):
        for slot, mask in enumerate(compress(sample.masks or (), learnable(sample.boxes))):
            if mask is not None:
                height, width = mask.pixels.shape
                windows[i, slot] = mask.left, mask.top, mask.left + width, mask.top + height
                starts[i, slot], end = end, end + mask.pixels.size
                parts.append(mask.pixels.ravel())
    return PackedMasks(*map(torch.from_numpy, (np.concatenate(parts), starts, windows)))
