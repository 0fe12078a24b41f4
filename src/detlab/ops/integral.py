"""Integral images (Crow, 1984), and the window statistics that they make cheap."""

import torch.nn.functional as F
from torch import Tensor

MIN_DEVIATION = (
    1.0  # grey levels; a flatter window is taken to have this much, so that noise is not magnified
)


def integral_image(x: Tensor) -> Tensor:
    """[..., H, W] -> [..., H + 1, W + 1], each entry the sum of all above it and to its left, in x's own type.

    Sums in int32 may wrap around. A rectangle's own sum is still right, as long as that fits.
    """
    table = F.pad(x, (1, 0, 1, 0))
    sums = table.numpy()  # numpy sums down a column with whole rows at a time, and torch does not
    sums.cumsum(-1, dtype=sums.dtype, out=sums).cumsum(-2, dtype=sums.dtype, out=sums)
    return table


def window_sums(table: Tensor, rows: int, columns: int, step: int) -> Tensor:
    """From an integral image, the sum in a window at every `step`."""
    bands = table[..., rows::step, :] - table[..., :-rows:step, :]
    return bands[..., columns::step] - bands[..., :-columns:step]


def unit_patterns(patches: Tensor) -> Tensor:
    """[N, C, h, w] with each colour's mean taken out, at a length of 1."""
    return F.normalize((patches - patches.mean((2, 3), keepdim=True)).flatten(1)).view_as(patches)


def cross_correlation(pixels: Tensor, templates: Tensor, step: int = 1) -> Tensor:
    """Lewis, "Fast Normalized Cross-Correlation", 1995. [N, C, H, W] and [T, C, h, w] -> [N, T, H', W'] in [-1, 1]."""
    colours, rows, columns = templates.shape[1:]
    centred = pixels.float() - 128
    sums, squares = (
        window_sums(integral_image(x.double()), rows, columns, step)
        for x in (centred, centred.square().sum(1, keepdim=True))
    )
    spread = squares - sums.square().sum(1, keepdim=True) / (rows * columns)
    lengths = spread.float().clamp(min=MIN_DEVIATION**2 * colours * rows * columns).sqrt()
    return F.conv2d(centred, unit_patterns(templates), stride=step) / lengths
