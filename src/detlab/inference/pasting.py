"""From a mask that is relative to its box to run lengths over the whole image, which is never held as pixels."""

import numpy as np
from numpy.typing import NDArray

from detlab.data.masks import compress


def pasted(mask: NDArray[np.float32], box: NDArray[np.float64], height: int, width: int) -> bytes:
    """Probabilities [M, M], stretched bilinearly over the box and cut at a half, as COCO's compressed counts."""
    left, across = _stretching(box[0], box[2], width, mask.shape[1])
    top, down = _stretching(box[1], box[3], height, mask.shape[0])
    inside = np.zeros(
        (len(across), len(down) + 2), bool
    )  # column by column, with an empty pixel at either end
    inside[:, 1:-1] = across @ mask.T @ down.T >= 0.5
    columns, rows = np.nonzero(inside[:, 1:] != inside[:, :-1])
    changes, repeats = np.unique((left + columns) * height + top + rows, return_counts=True)
    # A run that ends at the foot of one column and starts again at the head of the next is one run.
    changes = changes[(repeats == 1) & (changes < height * width)]
    return compress(np.diff(changes, prepend=0, append=height * width).tolist(), height, width)


def _stretching(start: float, end: float, extent: int, cells: int) -> tuple[int, NDArray[np.float32]]:
    """Along one axis, the first pixel whose centre is in the box, and the weights [pixels, cells] of all such."""
    first, last = np.ceil(np.nan_to_num([start, end]) - 0.5).clip(0, extent).astype(int)
    places = ((np.arange(first, last) + 0.5 - start) * (cells / max(end - start, 1e-6)) - 0.5).clip(
        0, cells - 1
    )
    return int(first), (1 - np.abs(places[:, None] - np.arange(cells))).clip(0).astype(np.float32)
