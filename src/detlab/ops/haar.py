"""The rectangle features of Viola and Jones, "Rapid Object Detection using a Boosted Cascade", 2001.

A feature is its taps [9, 3]: the row, the column and the weight of each entry of the integral image that it reads.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

TAPS = 9
PATTERNS = ([[1, -1]], [[1], [-1]], [[-1, 2, -1]], [[-1], [2], [-1]], [[1, -1], [-1, 1]])
"""Of equal rectangles side by side. Each sums to zero, so that brightness alone changes no response."""


def haar_features(rows: int, columns: int) -> Tensor:
    """Every pattern at every size and place in a window, as int32 [F, 9, 3]."""
    features = []
    for pattern in map(torch.tensor, PATTERNS):
        weights = F.pad(pattern, (1, 1, 1, 1)).diff(dim=0).diff(dim=1)
        (ys, heights), (xs, widths) = (
            _spans(*each) for each in zip((rows, columns), pattern.shape, strict=True)
        )
        down, across = (torch.arange(side) for side in weights.shape)
        taps = torch.broadcast_tensors(
            (ys[:, None] + heights[:, None] * down)[:, None, :, None],
            (xs[:, None] + widths[:, None] * across)[None, :, None, :],
            weights,
        )
        own = torch.stack(taps, -1).flatten(0, 1).flatten(1, 2).int()
        features.append(F.pad(own, (0, 0, 0, TAPS - own.shape[1])))
    return torch.cat(features)


def _spans(side: int, parts: int) -> Tensor:
    """[2, n] the starts, and the length of one part, of every run of `parts` equal lengths along a side."""
    starts, lengths = torch.cartesian_prod(torch.arange(side), torch.arange(1, side + 1)).T
    return torch.stack([starts, lengths])[:, starts + parts * lengths <= side]


def as_table_weights(taps: Tensor, rows: int, columns: int) -> Tensor:
    """[F, rows + 1, columns + 1] what each feature multiplies a window's whole integral image by."""
    places = (taps[..., 0] * (columns + 1) + taps[..., 1]).long()
    weights = torch.zeros(len(taps), (rows + 1) * (columns + 1)).scatter_add_(1, places, taps[..., 2].float())
    return weights.unflatten(1, (rows + 1, columns + 1))


def as_pixel_weights(taps: Tensor, rows: int, columns: int) -> Tensor:
    """[F, rows, columns] what each feature multiplies a window's pixels by."""
    return as_table_weights(taps, rows, columns).cumsum(1).cumsum(2)[:, :-1, :-1]
