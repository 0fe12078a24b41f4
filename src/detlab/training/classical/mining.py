"""What one image gives a round: crops of its objects, and the windows that are wrongly taken for one."""

import math
from functools import cached_property

import torch
from torch import Tensor

from detlab.models.classical.engine import Hits, Scene, SlidingDetector, Window
from detlab.models.classical.shapes import log_aspects
from detlab.ops.boxes import area, centres_and_sizes, corners, intersection, iou
from detlab.structures import Batch

NEGATIVE_IOU, IGNORED_SHARE = 0.4, 0.5
LATENT_IOU, LEAST_LATENT_IOU = 0.7, 0.5
CONSIDERED = 2000  # of an image's hits, beyond those wanted; the best ones mostly lie on the objects
LARGEST_OBJECTS = 50  # of a class in an image; the pyramid is mined once, but each crop costs


class Example:
    """A training image as a detector sees it now."""

    def __init__(self, detector: SlidingDetector, batch: Batch) -> None:
        height, width = batch.sizes[0].tolist()
        self.detector, self.pixels = detector, detector.as_read(batch.images[0, :, :height, :width])
        self.targets, self.windows = batch.targets.map(lambda values: values[0]), detector.windows

    @cached_property
    def scene(self) -> Scene:
        return self.detector.scene(self.pixels)

    def objects(self, label: int) -> Tensor:
        return self.targets.boxes[self.targets.valid & (self.targets.labels == label)]

    def siblings(self, label: int) -> list[int]:
        return [index for index, window in enumerate(self.windows) if window.label == label]

    def positives(self, index: int, copies: int, flips: bool, jitter: bool = True) -> Tensor | None:
        """Samples of the objects whose shape is nearest this window's, each as far off as the search may leave it."""
        detector, window = self.detector, self.windows[index]
        siblings, (centres, sizes) = (
            self.siblings(window.label),
            centres_and_sizes(self.objects(window.label)),
        )
        shapes = torch.tensor([(self.windows[i].width, self.windows[i].height) for i in siblings])
        own = (log_aspects(sizes)[:, None] - log_aspects(shapes)).abs().argmin(1) == siblings.index(index)
        if not own.any():
            return None
        centres, sizes = (values[own][:LARGEST_OBJECTS].repeat(copies, 1) for values in (centres, sizes))
        draws = (torch.rand(len(sizes), 3) - 0.5) * jitter
        centres = (
            centres + draws[:, :2] * sizes.prod(1, keepdim=True).sqrt() * detector.step / detector.window
        )
        border = detector.step  # features at the window's edge read beyond it
        crops = detector.cropped(
            self.pixels, corners(centres, sizes * detector.scale_step ** draws[:, 2:]), window, border
        )
        crops = torch.cat([crops, crops.flip(3)]) if flips else crops
        places = torch.full((len(crops),), border)
        return detector.samples(
            detector.describe(crops), index, window, torch.arange(len(crops)), places, places
        )

    def hits(self, index: int, floor: float) -> Hits:
        return self.detector.find(self.scene, index, self.windows[index], floor)

    def negatives(self, index: int, hits: Hits, count: int, hardest: bool) -> Tensor | None:
        """Samples of at most `count` hits that are no object of the class: the hardest, or else any."""
        window, draws = self.windows[index], torch.rand(len(hits.margins))
        ranked = Hits(hits.places, hits.margins + 1e-3 * draws if hardest else draws).best(count + CONSIDERED)
        boxes = self._boxes(window, ranked)
        wrong = (iou(boxes, self.objects(window.label)) < NEGATIVE_IOU).all(1)
        wrong &= (
            intersection(boxes, self.targets.boxes[self.targets.ignore]) < IGNORED_SHARE * area(boxes)
        ).all(1)
        return self._samples(index, ranked.places[wrong][:count])

    def latent_positives(self, label: int, hits: dict[int, Hits]) -> dict[int, Tensor | None]:
        """Of all hits of a class's windows, each object takes the best that overlaps it well; by window."""
        objects, choices = self.objects(label)[:LARGEST_OBJECTS], []
        for index, own in hits.items():
            overlaps = iou(self._boxes(self.windows[index], own), objects)
            # Where none overlaps well, as for an unusual shape, the best overlap will do.
            fitness = torch.where(overlaps >= LATENT_IOU, own.margins[:, None], overlaps - 1e3)
            choices.append(fitness.masked_fill(overlaps < LEAST_LATENT_IOU, -math.inf).max(0))
        best, chosen = torch.stack([choice.values for choice in choices]).max(0)
        return {
            index: self._samples(index, own.places[choice.indices[(chosen == turn) & best.isfinite()]])
            for turn, ((index, own), choice) in enumerate(zip(hits.items(), choices, strict=True))
        }

    def _boxes(self, window: Window, hits: Hits) -> Tensor:
        """[n, 1, 4], cut to the image as the objects are."""
        extent = torch.tensor(self.pixels.shape[:1:-1]).repeat(2)
        return self.detector.boxes(self.scene, window, hits.places).clamp(min=0).minimum(extent)[:, None]

    def _samples(self, index: int, places: Tensor) -> Tensor | None:
        return (
            self.detector.samples_at(self.scene, index, self.windows[index], places) if len(places) else None
        )


class Pile:
    """Samples of one window, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.limit, self.count = limit, 0
        self._parts: list[Tensor] = []

    @property
    def full(self) -> bool:
        return self.count >= self.limit

    @property
    def width(self) -> int:
        return self._parts[0].shape[1]

    def add(self, samples: Tensor | None) -> None:
        if samples is not None and not self.full:
            self._parts.append(samples[: self.limit - self.count])
            self.count += len(self._parts[-1])

    def emptied(self) -> list[Tensor]:
        parts, self._parts, self.count = self._parts, [], 0
        return parts

    def joined(self) -> Tensor:
        return torch.cat(self._parts)
