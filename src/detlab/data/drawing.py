"""Boxes and masks on pictures, and pictures on a sheet."""

import colorsys
import math
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from detlab.data.table import Annotations

type Rectangle = tuple[float, float, float, float]

BACKGROUND = (24, 26, 31)
_SMALLEST_SIDE = 384  # below this, text that can be read would hide the picture
_FULL_SCREEN = 1000
_LONGEST_NAME = 28


def class_colour(label: int) -> tuple[int, int, int]:
    """Light colours, with hues a golden angle apart so that neighbouring classes differ most."""
    red, green, blue = colorsys.hls_to_rgb((0.13 + label * 0.381966) % 1, 0.7, 1.0)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw_boxes(
    image: NDArray[np.uint8],
    boxes: NDArray[Any],
    labels: NDArray[Any],
    names: Sequence[str],
    scores: NDArray[Any] | None = None,
) -> Image.Image:
    """A copy of `image` [H, W, 3] with named boxes. A small image is enlarged by a whole factor first.

    A name that would cover another is left out; its box's colour still tells the class.
    """
    picture = Image.fromarray(image).copy()
    zoom = math.ceil(_SMALLEST_SIDE / max(picture.size))
    picture = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
    pen = ImageDraw.Draw(picture)

    # Labels come unrepaired: corners may be swapped, outside the image or not numbers.
    corners = np.sort(np.asarray(boxes, np.float64).reshape(-1, 2, 2) * zoom, axis=1)
    rows = np.flatnonzero(np.isfinite(corners).all((1, 2)))
    corners = corners.clip(0, np.array(picture.size) - 1).reshape(-1, 4)
    # Lines and letters grow with the picture, but not so far that they would hide small objects.
    typical = np.median(corners[rows, 2:] - corners[rows, :2]) if len(rows) else 0
    side = min(max(picture.size), max(_FULL_SCREEN, 15 * typical))
    line, font = max(2, round(side / 400)), _font(max(11, round(side / 60)))
    if scores is not None:
        rows = rows[np.argsort(-np.asarray(scores)[rows])]
    for row in rows[::-1]:  # the most confident end on top
        pen.rectangle(corners[row].tolist(), outline=class_colour(int(labels[row])), width=line)
    tags: list[Rectangle] = []
    for row in rows:
        text = _one_line(names[int(labels[row])]) + ("" if scores is None else f" {scores[row]:.2f}")
        width, height = font.getlength(text) + 2 * line, font.size * 1.25
        if tag := place_tag(corners[row].tolist(), width, height, picture.width, tags):
            pen.rectangle(tag, fill=class_colour(int(labels[row])))
            pen.text((tag[0] + line, tag[1] + height / 2), text, fill="black", font=font, anchor="lm")
    return picture


def tinted(
    image: NDArray[np.uint8], masks: Sequence[bytes | None], labels: NDArray[Any], size: Sequence[int]
) -> NDArray[np.uint8]:
    """A copy of `image` with each mask in its class's colour. They are run lengths at `size`, a height and width."""
    result = image.copy()
    ys, xs = (
        ((np.arange(shown) + 0.5) * full / shown).astype(int)
        for shown, full in zip(image.shape, size, strict=False)
    )
    for counts, label in zip(masks, labels, strict=True):
        if counts is not None:
            mask: Any = {"size": list(size), "counts": counts}
            x, y, width, height = hotcoco.mask.to_bbox(mask).tolist()
            box = slice(*ys.searchsorted([y, y + height])), slice(*xs.searchsorted([x, x + width]))
            inside = hotcoco.mask.decode(mask).view(bool)[np.ix_(ys[box[0]], xs[box[1]])]
            result[box][inside] = image[box][inside] // 2 + np.array(class_colour(int(label)), np.uint8) // 2
    return result


def place_tag(
    box: Sequence[float], width: float, height: float, image_width: float, taken: list[Rectangle]
) -> Rectangle | None:
    """Room for a box's name above its top edge, or else below it, which joins `taken`. None if both are."""
    left = max(min(box[0], image_width - width), 0)
    for top in max(box[1] - height, 0), box[1]:
        tag = left, top, left + width, top + height
        if not any(tag[0] < x2 and x1 < tag[2] and tag[1] < y2 and y1 < tag[3] for x1, y1, x2, y2 in taken):
            taken.append(tag)
            return tag
    return None


def read_scaled(truth: Annotations, row: int, side: int) -> tuple[NDArray[np.uint8], float]:
    """An image with its longer side at `side`, and the factor that takes boxes there."""
    scale = side / truth.sizes[row].max()
    height, width = (max(round(length * scale), 1) for length in truth.sizes[row].tolist())
    picture = Image.fromarray(truth.images.read(row, at_least=(height, width)))
    return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC)), float(scale)


def captioned(picture: Image.Image, caption: str) -> Image.Image:
    """The picture under a line of text."""
    bar = 24
    framed = Image.new("RGB", (picture.width, picture.height + bar), BACKGROUND)
    framed.paste(picture, (0, bar))
    ImageDraw.Draw(framed).text((2, bar / 2), _one_line(caption), fill="white", font=_font(14), anchor="lm")
    return framed


def contact_sheet(images: Sequence[Image.Image], columns: int | None = None) -> Image.Image:
    """Pictures in a grid, about square unless `columns` is given. Each cell fits the largest picture."""
    gap = 6
    width = max((image.width for image in images), default=1) + gap
    height = max((image.height for image in images), default=1) + gap
    columns = columns or max(min(math.ceil(math.sqrt(len(images) * height / width)), len(images)), 1)
    sheet = Image.new(
        "RGB", (columns * width + gap, math.ceil(len(images) / columns) * height + gap), BACKGROUND
    )
    for number, image in enumerate(images):
        row, column = divmod(number, columns)
        left, top = (width + gap - image.width) // 2, (height + gap - image.height) // 2
        sheet.paste(image, (column * width + left, row * height + top))
    return sheet


def _one_line(text: str) -> str:
    shown = "".join(letter if letter.isprintable() else " " for letter in text)
    return shown if len(shown) <= _LONGEST_NAME else shown[: _LONGEST_NAME - 1] + "…"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    # Pillow's own font has Latin letters only. matplotlib ships one with many more scripts, and is not
    # imported because that takes half a second.
    spec = find_spec("matplotlib")
    assert spec is not None
    return ImageFont.truetype(Path(str(spec.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
