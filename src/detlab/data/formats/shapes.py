"""A dataset without files: ellipses, rectangles and triangles over clutter, each image from its seed."""

import colorsys
import math
import random
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydantic import PositiveInt

from detlab.data.folders import DatasetFiles
from detlab.data.formats.layout import Layout, Split
from detlab.data.masks import encode
from detlab.data.rows import offsets_of
from detlab.data.table import Annotations, Classes
from detlab.errors import DetlabError

NAMES = ("ellipse", "rectangle", "triangle")
SIDE = 128
SMALLEST, LARGEST = 12, 80
MOST_OBJECTS = 8
MOST_COVERED = 0.25  # of an object's box, by all the boxes in front of it

type Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Shapes:
    """The images and the masks of one split, drawn on request."""

    split: str
    offsets: NDArray[np.int64]
    boxes: NDArray[np.int64]
    labels: NDArray[np.int32]

    def name(self, index: int) -> str:
        return f"shapes/{self.split}/{index}"

    def read(self, index: int, at_least: tuple[int, int] | None = None) -> NDArray[np.uint8]:
        rng = random.Random(f"colours of {self.name(index)}")
        image = _clutter(rng)
        rows = range(self.offsets[index], self.offsets[index + 1])
        # Hues are evenly spaced and dealt at random: neighbours differ, and colour says nothing of class.
        first_hue = rng.random()
        for row, step in zip(rows, rng.sample(range(len(rows)), len(rows)), strict=True):
            colour = _colour(first_hue + step / len(rows), rng.uniform(0.45, 1), rng.uniform(0.85, 1))
            image.paste(colour, self.boxes[row, :2].tolist(), Image.fromarray(self._silhouette(row)))
        return np.array(image)

    def rle(self, index: int, height: int, width: int) -> bytes | None:
        """The part of the object that is in view."""
        mask = np.zeros((SIDE, SIDE), bool)
        for row in range(index, self.offsets[np.searchsorted(self.offsets, index, side="right")]):
            x1, y1, x2, y2 = self.boxes[row]
            mask[y1:y2, x1:x2][self._silhouette(row)] = row == index
        return encode(mask)

    def _silhouette(self, row: int) -> NDArray[np.bool_]:
        """The shape within its box, touching all four sides."""
        x1, y1, x2, y2 = self.boxes[row].tolist()
        across = np.abs(np.linspace(-1, 1, 2 * (x2 - x1) + 1)[1::2])
        down = np.linspace(-1, 1, 2 * (y2 - y1) + 1)[1::2, None]
        if NAMES[self.labels[row]] == "ellipse":
            return across**2 + down**2 <= 1
        if NAMES[self.labels[row]] == "triangle":
            return across <= np.maximum((down + 1) / 2 + 0.5 / (y2 - y1), across.min() + 1e-9)
        return np.ones((y2 - y1, x2 - x1), bool)


def recognises(files: DatasetFiles) -> bool:
    return False


def find_splits(
    files: DatasetFiles, *, train_images: PositiveInt = 800, val_images: PositiveInt = 200
) -> Layout:
    for key in ("root", "images", "annotations"):
        if getattr(files.source, key):
            raise DetlabError(
                f"data=shapes is generated and takes no data.{key}; name your data's format instead."
            )
    counts = {"train": train_images, "val": val_images}
    return Layout({name: Split(partial(_generate, name, count), "shapes") for name, count in counts.items()})


def _generate(split: str, count: int) -> Annotations:
    rng = random.Random(f"layouts of {split}")
    scenes = [_scene(rng) for _ in range(count)]
    boxes = np.array([box for scene in scenes for box, _ in scene])
    labels = np.array([label for scene in scenes for _, label in scene], np.int32)
    shapes = Shapes(split, offsets_of([len(scene) for scene in scenes]), boxes, labels)
    return Annotations(
        classes=Classes(NAMES, NAMES),
        image_ids=tuple(f"{split}_{index}" for index in range(count)),
        images=shapes,
        sizes=np.full((count, 2), SIDE, np.int32),
        offsets=shapes.offsets,
        boxes=boxes.astype(np.float64),
        labels=labels,
        areas=(boxes[:, 2:] - boxes[:, :2]).prod(axis=1).astype(np.float64),
        crowd=np.zeros(len(boxes), bool),
        difficult=np.zeros(len(boxes), bool),
        masks=shapes,
    )


def _scene(rng: random.Random) -> list[tuple[Box, int]]:
    """Boxes and labels from back to front; the large go behind."""
    sizes = sorted((_size(rng) for _ in range(rng.randint(1, MOST_OBJECTS))), key=math.prod, reverse=True)
    scene: list[tuple[Box, int]] = []
    covered: list[float] = []
    for width, height in sizes:
        label = rng.randrange(len(NAMES))
        for _ in range(10):
            x, y = rng.randint(0, SIDE - width), rng.randint(0, SIDE - height)
            box = (x, y, x + width, y + height)
            after = [
                share + _share_covered(*behind, box) for behind, share in zip(scene, covered, strict=True)
            ]
            if max(after, default=0) <= MOST_COVERED:
                scene, covered = [*scene, (box, label)], [*after, 0]
                break
    return scene


def _size(rng: random.Random) -> tuple[int, int]:
    side = SMALLEST * (LARGEST / SMALLEST) ** rng.random()
    stretch = 1.2 ** rng.uniform(-1, 1)
    width, height = (
        min(max(round(length), SMALLEST), LARGEST) for length in (side * stretch, side / stretch)
    )
    return width, height


def _share_covered(behind: Box, label: int, front: Box) -> float:
    """All of it counts as covered where `front` hides a point that shows how far the shape reaches."""
    x1, y1, x2, y2 = behind
    x, y = (x1 + x2) / 2, y2 if NAMES[label] == "triangle" else (y1 + y2) / 2
    if any(
        front[0] <= a <= front[2] and front[1] <= b <= front[3]
        for a, b in [(x, y1), (x, y2), (x1, y), (x2, y)]
    ):
        return 1
    width = min(x2, front[2]) - max(x1, front[0])
    height = min(y2, front[3]) - max(y1, front[1])
    return max(width, 0) * max(height, 0) / ((x2 - x1) * (y2 - y1))


def _clutter(rng: random.Random) -> Image.Image:
    """A dark, blotchy ground with strokes and specks."""
    blotches = np.frombuffer(rng.randbytes(4 * 4 * 3), np.uint8).reshape(4, 4, 3) // 4 + 10
    image = Image.fromarray(blotches).resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    draw = ImageDraw.Draw(image)
    for reach in [40] * 8 + [2] * 24:
        x, y = rng.uniform(0, SIDE), rng.uniform(0, SIDE)
        end = (x + rng.uniform(-reach, reach), y + rng.uniform(-reach, reach))
        draw.line(
            [(x, y), end], _colour(rng.random(), rng.random(), rng.uniform(0.3, 0.7)), rng.randint(1, 2)
        )
    return image


def _colour(hue: float, saturation: float, value: float) -> tuple[int, ...]:
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue % 1, saturation, value))
