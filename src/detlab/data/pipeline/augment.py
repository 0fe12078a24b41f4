"""Random changes to a training image, which its boxes, masks and proposals follow.

In order: mosaic, edge jitter, zoom-out, IoU crop, zoom and shift, colour, flip, mixup.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt

from detlab.data.pipeline import framing
from detlab.data.pipeline.colour import blend, colour_matrix, recolour
from detlab.data.pipeline.framing import Floats, Tile, rectangle, size_of
from detlab.data.pipeline.rendering import Ints, render, visible_part
from detlab.data.pipeline.resize import Resize
from detlab.data.pipeline.samples import Mask, Sample, scaled_boxes, with_objects_of
from detlab.data.table import Annotations
from detlab.settings import Settings, Share

type Zoom = Annotated[float, Field(ge=0.05, le=8)]

GREY = 114  # ImageNet's mean brightness, for the border around an image that was zoomed out
ZOOM_OUT_CHANCE = 0.5
MIXUP_CONCENTRATION = 32  # the blend's share is Beta(32, 32), near a half, so both images' objects stay plain
MIN_LABELLED_VIEW = 0.5  # of an image that has only a label, whose object may be anywhere in it


class Augment(Settings):
    flip: Share = 0.0  # the chance of a left-right flip
    mosaic: Share = 0.0  # the chance of joining three other images
    mixup: Share = 0.0  # the chance of blending with another image
    edge_jitter: Annotated[float, Field(ge=0, le=0.45)] = (
        0.0  # each edge moves by up to this share of the side
    )
    zoom_out: Annotated[float, Field(ge=1, le=8)] = 1.0  # half of the images shrink by up to this factor
    iou_crop: bool = False
    zoom: tuple[Zoom, Zoom] = (1.0, 1.0)  # scale by a factor in this range, then crop or pad back
    zoom_spacing: Literal["log", "linear"] = "log"  # the scale on which that factor is uniform
    shift: Share | None = None  # off centre by up to this share of the canvas; None is anywhere in the slack
    square: bool = False  # the canvas is a square of the image's longest side, or else has the image's shape
    brightness: Share = 0.0  # these three are multiplied by up to 1 ± the value
    contrast: Share = 0.0
    saturation: Share = 0.0
    hue: Annotated[float, Field(ge=0, le=0.5)] = 0.0  # in turns of the colour wheel
    multiscale: tuple[Zoom, Zoom] | None = None  # the range of a batch's size, as factors of `data.size`
    size_multiple: PositiveInt = 1
    size_every: PositiveInt = 1  # steps between draws of the size


@dataclass(frozen=True)
class Augmenter:
    """Makes the training samples of a table, each from its row and a generator alone."""

    settings: Augment
    table: Annotations
    boxed: int  # this many rows come first and have boxes; any after them have only an image-level label
    masks: bool = False
    leaves_colour: bool = False  # to the device, which then changes the grey border's too

    def __call__(self, row: int, resize: Resize, rng: np.random.Generator) -> Sample:
        size = resize(self.table.sizes[row])[::-1]
        canvas = np.full(2, size.max()) if self.settings.square else size
        sample = self._view(row, resize, canvas, rng)
        if self._mixes(row, self.settings.mixup, rng):
            # Zhang et al., "Bag of Freebies for Training Object Detection Neural Networks", 2019.
            other = self._view(int(rng.integers(self.boxed)), resize, canvas, rng)
            share = rng.beta(MIXUP_CONCENTRATION, MIXUP_CONCENTRATION)
            return with_objects_of([sample, other], blend(sample.image, other.image, share))
        return sample

    def _mixes(self, row: int, chance: float, rng: np.random.Generator) -> bool:
        """An image with only a label stays alone: its unboxed objects would be background to another's boxes."""
        return chance > 0 and row < self.boxed and rng.random() < chance

    def _view(self, row: int, resize: Resize, canvas: Ints, rng: np.random.Generator) -> Sample:
        settings, size = self.settings, resize(self.table.sizes[row])[::-1].astype(np.float64)
        frame = rectangle(np.zeros(2), size)
        tiles = [Tile(row, frame)]
        if self._mixes(row, settings.mosaic, rng):
            rows = rng.permutation([row, *rng.integers(self.boxed, size=3)])
            sizes = resize(self.table.sizes[rows])[:, ::-1].astype(np.float64)
            tiles = framing.around(size * rng.random(2), rows.tolist(), sizes)

        window = self._cropped(frame, tiles, rng)
        zoom, colour = self._zoom(rng), self._colour(rng)
        window = self._placed(window, size_of(window) * canvas / size / zoom, rng)
        if row >= self.boxed and framing.shared_area(window, frame) < MIN_LABELLED_VIEW * size.prod():
            window = rectangle((size - canvas) / 2, canvas.astype(np.float64))
        if self.leaves_colour and colour is not None and not settings.mixup:  # a blend's images differ in it
            sample = self._drawn(tiles, window, canvas, None)
            sample = replace(sample, colour=colour_matrix(sample.image, *colour))
        else:
            sample = self._drawn(tiles, window, canvas, colour)
        return flip(sample) if rng.random() < settings.flip else sample

    def _cropped(self, window: Floats, tiles: list[Tile], rng: np.random.Generator) -> Floats:
        settings = self.settings
        if settings.edge_jitter:
            window = framing.jittered(window, settings.edge_jitter, rng)
        if settings.zoom_out > 1 and rng.random() < ZOOM_OUT_CHANCE:
            window = framing.resized(
                window, size_of(window) * rng.uniform(1, settings.zoom_out), rng.random(2)
            )
        if settings.iou_crop:
            window = framing.iou_crop(window, np.concatenate([self._objects(tile) for tile in tiles]), rng)
        return window

    def _objects(self, tile: Tile) -> Floats:
        boxes = scaled_boxes(self.table, tile.row, *size_of(tile.place)[::-1]) + np.tile(tile.place[:2], 2)
        return boxes[~self.table.crowd[self.table.objects_of(tile.row)] & (size_of(boxes) > 0).all(1)]

    def _zoom(self, rng: np.random.Generator) -> float:
        low, high = sorted(self.settings.zoom)
        if self.settings.zoom_spacing == "linear":
            return rng.uniform(low, high)
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    def _colour(self, rng: np.random.Generator) -> Floats | None:
        reach = (
            self.settings.brightness,
            self.settings.contrast,
            self.settings.saturation,
            self.settings.hue,
        )
        return rng.uniform(-1, 1, 4) * reach + (1, 1, 1, 0) if any(reach) else None

    def _placed(self, window: Floats, size: Floats, rng: np.random.Generator) -> Floats:
        position = rng.random(2)[::-1]
        if self.settings.shift is None:
            return framing.resized(window, size, position)
        centred = framing.resized(window, size, np.full(2, 0.5))
        return centred + np.tile((2 * position - 1) * self.settings.shift * size, 2)

    def _drawn(self, tiles: list[Tile], window: Floats, canvas: Ints, colour: Floats | None) -> Sample:
        image = torch.from_numpy(np.full((canvas[1], canvas[0], 3), GREY, np.uint8))
        parts = [Sample(image, masks=() if self.masks else None)]
        for tile in tiles:
            place = np.rint(framing.seen_through(window, tile.place, canvas.astype(float))).astype(np.int64)
            x1, y1, x2, y2 = visible_part(place, canvas).tolist()
            if x1 < x2 and y1 < y2:
                part = render(self.table, tile.row, place, canvas, self.settings.iou_crop, self.masks)
                pixels = part.image if colour is None else recolour(part.image, *colour)
                if len(tiles) == 1 and pixels.shape == image.shape:  # it hides the whole canvas
                    return replace(part, image=pixels)
                image[y1:y2, x1:x2] = pixels
                parts.append(part)
        return with_objects_of(parts, image)


def flip(sample: Sample) -> Sample:
    width = sample.image.shape[1]

    def mirrored(boxes: Floats) -> Floats:
        return boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)

    proposals = None if sample.proposals is None else mirrored(sample.proposals)
    masks = sample.masks and tuple(
        mask and Mask(width - mask.left - mask.pixels.shape[1], mask.top, mask.pixels[:, ::-1])
        for mask in sample.masks
    )
    return replace(
        sample, image=sample.image.flip(1), boxes=mirrored(sample.boxes), masks=masks, proposals=proposals
    )
