"""The geometry of augmentation, worked out before any pixel is read.

A scene is one image, or a mosaic's four, laid on a plane. Every zoom, crop and jitter only moves the window through
which the scene is seen, so any number of them cost one resampling. Rectangles are x1, y1, x2, y2; sizes are x, y.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

XYXY = np.array([0, 1, 0, 1])  # repeats a point for both corners, more quickly than np.tile
CROP_OVERLAPS = (None, 0.1, 0.3, 0.5, 0.7, 0.9, 0.0)  # the whole window, five least IoUs, and any patch
CROP_TRIALS = 50


class Tile(NamedTuple):
    """Where the whole of a table's image lies."""

    row: int
    place: Floats


def rectangle(corner: Floats, size: Floats) -> Floats:
    return np.concatenate([corner, corner + size], axis=-1)


def size_of(rectangles: Floats) -> Floats:
    return rectangles[..., 2:] - rectangles[..., :2]


def shared_area(a: Floats, b: Floats) -> Floats:
    return (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)


def centred_in(boxes: Floats, windows: Floats) -> NDArray[np.bool_]:
    centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    return np.all((windows[..., :2] < centres) & (centres < windows[..., 2:]), axis=-1)


def seen_through(window: Floats, rectangles: Floats, canvas: Floats) -> Floats:
    """Rectangles of the scene, in the pixels of the canvas that the window fills."""
    return (rectangles - window[XYXY]) * (canvas / size_of(window))[XYXY]


def around(point: Floats, rows: list[int], sizes: Floats) -> list[Tile]:
    """Bochkovskiy et al., "YOLOv4", 2020: a mosaic, whose four images each touch the point with a corner."""
    sides = np.array([(1, 1), (0, 1), (1, 0), (0, 0)])
    return list(map(Tile, rows, rectangle(point - sides * sizes, sizes), strict=True))


def resized(window: Floats, size: Floats, position: Floats) -> Floats:
    """A window of another size, inside the old one or around it. `position` runs from 0 to 1 across the slack."""
    return rectangle(window[:2] + position * (size_of(window) - size), size)


def jittered(window: Floats, reach: float, rng: np.random.Generator) -> Floats:
    """Redmon et al., "You Only Look Once", 2016: each edge moves in or out, which scales, shifts and stretches."""
    return window + rng.uniform(-reach, reach, 4) * np.tile(size_of(window), 2)


def iou_crop(window: Floats, boxes: Floats, rng: np.random.Generator) -> Floats:
    """Liu et al., "SSD", 2016: a patch that holds some box's centre, and overlaps that box by a drawn IoU.

    Its sides are 0.3 to 1 of the window's, and its shape within 2:1 of it. Without boxes, any such patch will do.
    """
    # Drawing again until an overlap can be met is the same as trying them in a random order.
    for choice in rng.permutation(len(CROP_OVERLAPS)):
        if (least := CROP_OVERLAPS[choice]) is None:
            break
        shares = rng.uniform(0.3, 1, (CROP_TRIALS, 2))
        shares = shares[shares.max(1) <= 2 * shares.min(1)]
        patches = resized(window, shares * size_of(window), rng.random(shares.shape))
        if len(boxes):
            shared = shared_area(patches[:, None], boxes)
            union = size_of(patches).prod(1)[:, None] + size_of(boxes).prod(1) - shared
            patches = patches[((shared >= least * union) & centred_in(boxes, patches[:, None])).any(1)]
        if len(patches):
            return patches[0]
    return window
