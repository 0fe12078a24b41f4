"""Changes to an image's pixels that leave its objects where they are."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from detlab.structures import Batch

LUMA = np.array([0.299, 0.587, 0.114])


def colour_matrix(
    image: Tensor, brightness: float, contrast: float, saturation: float, hue: float
) -> NDArray[np.float64]:
    """For a uint8 [H, W, 3]. All four are affine in RGB, so they make one [3, 4] and one pass over the pixels."""
    to_grey = np.tile(LUMA, (3, 1))
    cos, sin = math.cos(2 * math.pi * hue), math.sin(2 * math.pi * hue)
    around_grey_axis = np.cross(np.eye(3), np.ones(3) / math.sqrt(3))
    rotation = cos * np.eye(3) + (1 - cos) / 3 + sin * around_grey_axis
    matrix = brightness * contrast * (to_grey + saturation * (np.eye(3) - to_grey)) @ rotation
    offset = brightness * (1 - contrast) * (image[::8, ::8].numpy().mean((0, 1)) @ LUMA)
    return np.column_stack([matrix, np.full(3, offset)])


def recolour(image: Tensor, brightness: float, contrast: float, saturation: float, hue: float) -> Tensor:
    # Pillow's loop is three times as quick as a matrix product with so few columns.
    affine = tuple(colour_matrix(image, brightness, contrast, saturation, hue).ravel().tolist())
    return torch.from_numpy(np.array(Image.fromarray(image.numpy()).convert("RGB", affine)))


def recoloured(batch: Batch) -> Batch:
    """The batch with its `colours` applied, on whichever device it is."""
    if batch.colours is None:
        return batch
    pixels = batch.images.permute(0, 2, 3, 1)
    changed = batch.colours[:, None, None, :, 3]
    for channel in range(3):  # elementwise, since mixed precision or TF32 would round a matrix product
        changed = changed.addcmul(pixels[..., channel, None], batch.colours[:, None, None, :, channel])
    return replace(batch, images=changed.round_().clamp_(0, 255).byte().permute(0, 3, 1, 2), colours=None)


def blend(first: Tensor, second: Tensor, share: float) -> Tensor:
    """`share` of the first uint8 image and the rest of the second, in 256ths."""
    weight = np.uint16(round(256 * share))
    mixed = first.numpy() * weight
    mixed += second.numpy() * (256 - weight)
    mixed += 128
    mixed >>= 8
    return torch.from_numpy(mixed.astype(np.uint8))
