"""From whatever a program holds to RGB pixels."""

import io
import os
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from detlab.data.images import PixelRange, decode, decoding, pixels_of, to_eight_bits
from detlab.errors import DetlabError

type Picture = str | bytes | os.PathLike[str] | Image.Image | NDArray[np.generic] | Tensor

OVERSHOOT = 0.2  # of floats beyond 0 to 1, as bicubic resizing leaves them


class _InMemory(io.BytesIO):
    def __str__(self) -> str:
        return "in memory"


def as_it_is_now(picture: Picture) -> Picture:
    """A copy, since a camera's loop often fills one array again and again, and PIL turns a file's pages in place."""
    if isinstance(picture, Image.Image):
        with decoding(_name(picture)):
            return picture.copy()
    if isinstance(picture, Tensor):
        return picture.clone()
    return picture.copy() if isinstance(picture, np.ndarray) else picture


def _name(image: Image.Image) -> str:
    return getattr(image, "filename", "") or "in memory"


def as_pixels(picture: Picture, pixel_range: PixelRange | None) -> NDArray[np.uint8]:
    if isinstance(picture, str | os.PathLike):
        return decode(os.fspath(picture), pixel_range=pixel_range)
    if isinstance(picture, bytes):
        return decode(cast(str, _InMemory(picture)), pixel_range=pixel_range)
    if isinstance(picture, Image.Image):
        with decoding(_name(picture)):
            return pixels_of(picture, pixel_range)
    if isinstance(picture, Tensor):
        tensor = picture.float() if picture.is_floating_point() else picture
        array = (tensor.permute(1, 2, 0) if tensor.ndim == 3 else tensor).numpy(force=True)
    elif isinstance(picture, np.ndarray):
        array = picture
    else:
        raise DetlabError(f"A {type(picture).__name__} is no image; give a path, PIL image, array or tensor.")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        raise DetlabError(
            f"The shape {tuple(picture.shape)} is no image; give an array as [H, W, 3] and a tensor as [3, H, W]."
        )
    if array.dtype != np.uint8:
        array = to_eight_bits(
            array.astype(np.float32), _range_of(array, pixel_range if array.ndim == 2 else None)
        )
    return array if array.shape[2:] == (3,) else pixels_of(Image.fromarray(array))


def _range_of(array: NDArray[Any], trained: PixelRange | None) -> PixelRange | None:
    if trained or array.dtype.kind != "f":
        return trained
    low, high = float(np.min(array)), float(np.max(array))
    if not -OVERSHOOT <= low <= high <= 1 + OVERSHOOT:
        raise DetlabError(
            f"The image's floats run from {low:.3g} to {high:.3g}; give them from 0 to 1, not normalised, or as uint8."
        )
    return 0, 1
