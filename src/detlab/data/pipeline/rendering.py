"""Drawing the part of an image that falls on a canvas, with its boxes and masks. Sizes are x, y."""

from dataclasses import replace

import hotcoco
import numpy as np
from numpy.typing import NDArray

from detlab.data.pipeline.framing import XYXY, Floats, centred_in, size_of
from detlab.data.pipeline.samples import Mask, Sample, learnable, resample, scaled_boxes
from detlab.data.table import Annotations

type Ints = NDArray[np.int64]

MIN_VISIBLE = 0.4  # an object with less of its box left by a crop is neither learned nor taken for background


def visible_part(place: Ints, canvas: Ints) -> Ints:
    return place.clip(0, canvas[XYXY])


def render(table: Annotations, row: int, place: Ints, canvas: Ints, by_centre: bool, masks: bool) -> Sample:
    """The pixels within `visible_part`, and the objects there in the canvas's coordinates.

    `by_centre` is SSD's rule: a cut object is learned if its centre is in view, however little else is.
    """
    size, view = place[2:] - place[:2], visible_part(place, canvas)
    pixels = table.images.read(row, at_least=(int(size[1]), int(size[0])))
    # Only the pixels in view are resampled. They are whole pixels, which moves the image by up to half of one.
    read = np.array(pixels.shape[1::-1])
    first, last = (view[:2] - place[:2]) * read // size, -((place[:2] - view[2:]) * read // size)
    start, end = np.rint(np.array([first, last]) * size / read).astype(np.int64) + place[:2]
    image = resample(pixels[first[1] : last[1], first[0] : last[0]], *(end - start)[::-1].tolist())
    x1, y1, x2, y2 = (view - start[XYXY]).tolist()

    scale = (end - start) / (last - first)
    corner, extent = start - first * scale, read * scale
    whole = scaled_boxes(table, row, *extent[::-1]) + corner[XYXY]
    limits = view[:2][XYXY], view[2:][XYXY]
    boxes = whole.clip(*limits)
    kept = learnable(boxes)
    objects, whole, boxes = table.offsets[row] + np.flatnonzero(kept), whole[kept], boxes[kept]
    if by_centre:
        enough = centred_in(whole, view.astype(np.float64))
    else:
        enough = size_of(boxes).prod(1) >= MIN_VISIBLE * size_of(whole).prod(1)
    sample = Sample(image[y1:y2, x1:x2], boxes, table.labels[objects], table.crowd[objects] | ~enough)
    if table.proposals:
        moved = table.proposals.at(row, *extent[::-1]) + corner[XYXY]
        moved = moved.clip(*limits)
        sample = replace(sample, proposals=moved[learnable(moved)])
    if not masks:
        return sample
    drawn = tuple(
        _mask(table, row, index, box, corner, extent) for index, box in zip(objects, boxes, strict=True)
    )
    return _tightened(replace(sample, masks=drawn), cut=np.abs(whole - boxes).max(1) > 0.5)


def _mask(
    table: Annotations, row: int, index: int, box: Floats, corner: Floats, extent: Floats
) -> Mask | None:
    """The labelled mask at the centre of each canvas pixel in the box, for an image at `corner` of size `extent`."""
    height, width = table.sizes[row].tolist()
    counts = table.masks.rle(index, height, width) if table.masks else None
    if counts is None:
        return None
    first, last = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
    xs, ys = (
        ((np.arange(a, b) + 0.5 - origin) * side / length).astype(int).clip(0, side - 1)
        for a, b, origin, length, side in zip(first, last, corner, extent, (width, height), strict=True)
    )
    labelled = hotcoco.mask.decode({"size": [height, width], "counts": counts}).view(bool)
    return Mask(int(first[0]), int(first[1]), labelled[:, xs][ys])


def _tightened(sample: Sample, cut: NDArray[np.bool_]) -> Sample:
    """A cut box shrinks to what is left of its mask, which may be far less than what is left of the box."""
    boxes = sample.boxes.copy()
    for index, mask in enumerate(sample.masks or ()):
        if mask is not None and cut[index]:
            xs, ys = (
                mask.left + np.flatnonzero(mask.pixels.any(0)),
                mask.top + np.flatnonzero(mask.pixels.any(1)),
            )
            boxes[index] = (xs[0], ys[0], xs[-1] + 1, ys[-1] + 1) if len(xs) else 0
    return replace(sample, boxes=boxes)
