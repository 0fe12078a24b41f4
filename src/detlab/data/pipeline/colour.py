"""Changes to an image's pixels that leave its objects where they are."""

import math

import numpy as np
import torch
from PIL import Image
from torch import Tensor

LUMA = np.array([0.299, 0.587, 0.114])


def recolour(image: Tensor, brightness: float, contrast: float, saturation: float, hue: float) -> Tensor:
    """uint8 [H, W, 3]. All four are affine in RGB, so they make one matrix and one pass over the pixels."""
    to_grey = np.tile(LUMA, (3, 1))
    cos, sin = math.cos(2 * math.pi * hue), math.sin(2 * math.pi * hue)
    around_grey_axis = np.cross(np.eye(3), np.ones(3) / math.sqrt(3))
    rotation = cos * np.eye(3) + (1 - cos) / 3 + sin * around_grey_axis
    matrix = brightness * contrast * (to_grey + saturation * (np.eye(3) - to_grey)) @ rotation
    offset = brightness * (1 - contrast) * (image[::8, ::8].numpy().mean((0, 1)) @ LUMA)
    # Pillow's loop is three times as quick as a matrix product with so few columns.
    affine = tuple(np.column_stack([matrix, np.full(3, offset)]).ravel().tolist())
    return torch.from_numpy(np.array(Image.fromarray(image.numpy()).convert("RGB", affine)))


def blend(first: Tensor, second: Tensor, share: float) -> Tensor:
    """`share` of the first uint8 image and the rest of the second, in 256ths."""
    weight = np.uint16(round(256 * share))
    mixed = first.numpy() * weight
    mixed += second.numpy() * (256 - weight)
    mixed += 128
    mixed >>= 8
    return torch.from_numpy(mixed.astype(np.uint8))
