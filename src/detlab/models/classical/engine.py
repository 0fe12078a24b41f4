"""The sliding-window engine: an image pyramid, dense scoring, and suppression.

A method says how pixels become features, and how a window's features become a margin. Margins above 0 are objects.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from detlab.models.classical.shapes import MIN_EXAMPLES, ShapeCount, unit_shapes
from detlab.models.detector import Detector
from detlab.models.parts import Parts
from detlab.ops.boxes import centres_and_sizes, clip, corners
from detlab.settings import Share
from detlab.structures import Batch, Detections

MOST_ENLARGED = 2.0
SMALLER_THAN_SEEN = 1.15  # how far below its smallest training objects a window looks
LARGER_THAN_IMAGE = 1.3  # and how far an object may outgrow the image
CANDIDATES_PER_DETECTION = 30

type Side = Annotated[int, Field(ge=8, le=256)]
type ScaleStep = Annotated[float, Field(ge=1.02, le=2)]


class Window(NamedTuple):
    """In the pixels of a pyramid's level."""

    label: int
    rows: int
    columns: int
    width: float  # of the object, which lies in the middle
    height: float
    most_scale: float  # the finest level that it is slid over


class PyramidLevel(NamedTuple):
    pixels: Tensor  # uint8 [1, C, H, W], padded
    scale: float
    to_image: tuple[float, float, float, float]  # what x and y are multiplied by, and what is then added


@dataclass(frozen=True)
class Scene:
    levels: list[PyramidLevel]
    features: Any  # the method's; by default a list with each level's


class Hits(NamedTuple):
    """Places of one window."""

    places: Tensor  # [n, 3] the level, and the top and left in its pixels
    margins: Tensor  # [n]

    def at(self, index: Tensor) -> Hits:
        return Hits(self.places[index], self.margins[index])

    def best(self, count: int) -> Hits:
        return self.at(self.margins.topk(min(count, len(self.margins))).indices)


class Picture(NamedTuple):
    label: int
    title: str
    pixels: Tensor  # [H, W] or [H, W, 3], from 0 to 1
    boxes: Tensor | None = None  # [n, 4] to outline


def learned(*shape: int, dtype: torch.dtype = torch.float32) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=dtype), requires_grad=False)


class SlidingDetector(Detector):
    cpu_only = True
    step: int  # pixels between two places of a window
    grey: ClassVar[bool] = False
    mirrors: ClassVar[bool] = False  # whether each level is searched flipped too
    table: Tensor  # [K, 6] a `Window` in each row

    def __init__(
        self,
        parts: Parts,
        window: int,
        context: int,
        scale_step: float,
        *,
        shapes: ShapeCount = "auto",
        overhang: Share = 0.25,
        score_threshold: Share = 0.2,
    ) -> None:
        """A class has `shapes` windows. Each holds an object of `window` x `window` pixels' area, and `context` more.

        An object may lie outside the image by `overhang` of that side.
        """
        super().__init__()
        self.window, self.context, self.scale_step, self.shapes = window, context, scale_step, shapes
        self.overhang, self.suppression, self.score_threshold = overhang, parts.suppression(), score_threshold
        self.register_buffer("table", torch.zeros(0, len(Window._fields), dtype=torch.float64))

    @property
    def windows(self) -> list[Window]:
        return [
            Window(int(label), int(rows), int(columns), *rest)
            for label, rows, columns, *rest in self.table.tolist()
        ]

    def fit_windows(self, sizes: Tensor, labels: Tensor, cropped: Tensor) -> None:
        """From the objects' sizes [M, 2] in input pixels. One `cropped` to its box shows neither context nor scale."""
        rows = []
        for label in (labels.bincount() >= MIN_EXAMPLES).nonzero()[:, 0].tolist():
            own, alone = sizes[labels == label], cropped[labels == label]
            context = 0 if alone.float().mean() > 0.5 else self.context
            sides = own[~alone].prod(1).sqrt()
            smallest = float(sides.kthvalue(1 + len(sides) // 50).values) if context else self.window
            scale = min(MOST_ENLARGED, SMALLER_THAN_SEEN * self.window / smallest)
            count = self.shapes if self.shapes == "auto" else min(self.shapes, len(own) // MIN_EXAMPLES)
            for width, height in (self.window * unit_shapes(own, count).unique(dim=0)).tolist():
                shape = [
                    self.step * max(3, round((side + 2 * context) / self.step)) for side in (height, width)
                ]
                rows.append(Window(label, shape[0], shape[1], width, height, scale))
        self.set_windows(rows)

    def set_windows(self, windows: Sequence[Window]) -> None:
        self.table = torch.tensor(windows, dtype=torch.float64).view(-1, len(Window._fields))
        if windows:
            self.allocate(len(windows), max(w.rows for w in windows), max(w.columns for w in windows))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        # The data decides how many windows and features there are.
        for name, tensor in (*self.named_parameters(recurse=False), *self.named_buffers(recurse=False)):
            if prefix + name in state:
                tensor.data = tensor.new_empty(state[prefix + name].shape)
        super()._load_from_state_dict(state, prefix, *others)

    def allocate(self, count: int, rows: int, columns: int) -> None:
        """Make room for what `count` windows of up to this shape learn. Until they have, every margin is 0."""

    def has_learned(self, index: int) -> bool:
        """A window that no object has chosen finds nothing."""
        return True

    def describe(self, pixels: Tensor) -> Any:
        """The features of uint8 [N, C, H, W]."""
        return pixels

    def margins(self, features: Any, index: int, window: Window) -> Tensor:
        """[H', W'] of that window at every `step` of the first image."""
        raise NotImplementedError

    def samples(
        self, features: Any, index: int, window: Window, images: Tensor, ys: Tensor, xs: Tensor
    ) -> Tensor:
        """What training learns from, of the windows whose top left lies at these pixels. By default their pixels."""
        return patches(features, images, ys, xs, window.rows, window.columns)

    @abstractmethod
    def pictures(self) -> Iterator[Picture]:
        """Of what has been learned."""

    def as_read(self, image: Tensor) -> Tensor:
        """uint8 [3, H, W] -> [1, C, H, W], in the layout that resizes fastest."""
        if self.grey:
            image = (
                (torch.tensor([0.299, 0.587, 0.114]) @ image.flatten(1).float())
                .round()
                .byte()
                .view(1, *image.shape[1:])
            )
        return image[None].contiguous(memory_format=torch.channels_last)

    def pyramid(self, pixels: Tensor, most: float = math.inf) -> list[PyramidLevel]:
        """Beyond the image, its edge is repeated. An image smaller than every window still has one level."""
        windows, (height, width) = self.windows, pixels.shape[2:]
        levels: list[PyramidLevel] = []
        pad = self.context + round(self.overhang * self.window) if self.overhang else 0
        scale = max(w.most_scale for w in windows)
        least = min(max(w.width / width, w.height / height) for w in windows) / (
            LARGER_THAN_IMAGE if pad else 1
        )
        while (scale >= least or not levels) and len(levels) < most:
            rows, columns = max(1, round(scale * height)), max(1, round(scale * width))
            x = resized(pixels, rows, columns).contiguous()  # colour by colour, it pads seven times as fast
            right = max(pad, max(w.columns for w in windows) - columns - pad)
            bottom = max(pad, max(w.rows for w in windows) - rows - pad)
            across, down = width / columns, height / rows
            for flipped in (False, True)[: 1 + self.mirrors]:
                padded = F.pad(x.flip(3) if flipped else x, (pad, right, pad, bottom), mode="replicate")
                along = (-across, width + pad * across) if flipped else (across, -pad * across)
                levels.append(PyramidLevel(padded, scale, (along[0], down, along[1], -pad * down)))
            scale /= self.scale_step
        return levels

    def scene(self, pixels: Tensor) -> Scene:
        levels = self.pyramid(pixels)
        return Scene(levels, [self.describe(level.pixels) for level in levels])

    def searched(self, scene: Scene, window: Window) -> list[int]:
        """The levels that a window is slid over; at least the coarsest."""
        most = max(window.most_scale * math.sqrt(self.scale_step), scene.levels[-1].scale)
        return [index for index, level in enumerate(scene.levels) if level.scale <= most]

    def find(self, scene: Scene, index: int, window: Window, floor: float) -> Hits:
        """Every place where the window's margin is above `floor`."""
        places, margins = [], []
        for level in self.searched(scene, window):
            dense = self.margins(scene.features[level], index, window)
            cells = (dense > floor).nonzero()
            places.append(F.pad(cells * self.step, (1, 0), value=level))
            margins.append(dense[cells.unbind(1)])
        return Hits(torch.cat(places), torch.cat(margins))

    def samples_at(self, scene: Scene, index: int, window: Window, places: Tensor) -> Tensor:
        """Of at least one place, grouped by level."""
        each = []
        for level in places[:, 0].unique().tolist():
            _, ys, xs = places[places[:, 0] == level].T
            each.append(
                self.samples(self.features_at(scene, level), index, window, torch.zeros_like(ys), ys, xs)
            )
        return torch.cat(each)

    def features_at(self, scene: Scene, level: int) -> Any:
        return scene.features[level]

    def boxes(self, scene: Scene, window: Window, places: Tensor) -> Tensor:
        """[n, 4] the objects that those windows would hold, in the image's pixels."""
        factors, shifts = torch.tensor([level.to_image for level in scene.levels])[places[:, 0]].split(
            2, dim=1
        )
        centres = places[:, 1:].flip(1) + torch.tensor([window.columns, window.rows]) / 2
        return corners(
            centres * factors + shifts, torch.tensor([window.width, window.height]) * factors.abs()
        )

    def cropped(self, pixels: Tensor, boxes: Tensor, window: Window, border: int) -> Tensor:
        """[n, C, rows, columns] and a `border`: the windows that hold these objects at their own area."""
        centres, sizes = centres_and_sizes(boxes)
        shape = window.rows + 2 * border, window.columns + 2 * border
        scales = (sizes.prod(1, keepdim=True) / (window.width * window.height)).sqrt()
        crops = []
        for left, top, right, bottom in (
            corners(centres, scales * torch.tensor(shape[::-1])).round().long().tolist()
        ):
            ys = torch.arange(top, max(bottom, top + 1)).clamp(0, pixels.shape[2] - 1)
            xs = torch.arange(left, max(right, left + 1)).clamp(0, pixels.shape[3] - 1)
            crops.append(resized(pixels[0].permute(1, 2, 0)[ys][:, xs].permute(2, 0, 1)[None], *shape))
        return torch.cat(crops)

    def probabilities(self, margins: Tensor) -> Tensor:
        """Scores from 0 to 1, which rise with the margin."""
        return margins.sigmoid()

    @property
    def floor(self) -> float:
        """The margin of a score at the threshold."""
        return float(torch.tensor(self.score_threshold).logit())

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError("It is fitted in rounds over the whole training set, and not by gradients.")

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        with torch.autocast("cpu", enabled=False):
            return [
                self.detect(self.as_read(image[:, :height, :width]))
                for image, (height, width) in zip(batch.images, batch.sizes.tolist(), strict=True)
            ]

    def detect(self, pixels: Tensor) -> Detections:
        scene, found = self.scene(pixels), []
        for index, window in enumerate(self.windows):
            hits = self.find(scene, index, window, self.floor if self.has_learned(index) else math.inf).best(
                CANDIDATES_PER_DETECTION * max(100, self.max_dets)
            )
            boxes = clip(self.boxes(scene, window, hits.places), torch.tensor(pixels.shape[2:]))
            found.append(
                Detections(boxes, self.probabilities(hits.margins), torch.full((len(boxes),), window.label))
            )
        every = Detections.joined(found)
        return self.merged(every.at((every.boxes[:, 2:] > every.boxes[:, :2]).all(1)))

    def merged(self, found: Detections) -> Detections:
        return self.suppression(found, self.score_threshold, self.max_dets)


def resized(pixels: Tensor, rows: int, columns: int) -> Tensor:
    if pixels.shape[2:] == (rows, columns):
        return pixels
    return F.interpolate(pixels, (rows, columns), mode="bilinear", antialias=True)


def patches(maps: Tensor, images: Tensor, ys: Tensor, xs: Tensor, rows: int, columns: int) -> Tensor:
    """[..., C, rows, columns] of `maps` [N, C, H, W], from these top-left cells."""
    return maps.unfold(2, rows, 1).unfold(3, columns, 1)[images, :, ys, xs]
