"""Viola and Jones, "Robust Real-Time Face Detection", 2004: a cascade of boosted rectangle features.

Each stage reads only the windows that all earlier ones have passed. The image is scaled rather than the features. The
paper's detections have no score; ours rise with the stages' margins and with the number of windows that agree.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor

from detlab.models.classical.engine import (
    Hits,
    Picture,
    ScaleStep,
    Scene,
    Side,
    SlidingDetector,
    Window,
    learned,
)
from detlab.models.parts import Parts
from detlab.ops.boxes import iou
from detlab.ops.haar import TAPS, as_pixel_weights
from detlab.ops.integral import MIN_DEVIATION, integral_image, window_sums
from detlab.structures import Detections

READS_AT_ONCE = 2**18  # so that they stay in the cache
AGREEING_IOU, AGREEING_FOR_HALF = 0.5, 5  # so many windows of no margin give a score of a half
PICTURED = 4


class Tables(NamedTuple):
    """The integral images of all levels, one below the other, so that a tap lies equally far from any window."""

    sums: Tensor  # int32 [rows, pitch]
    tops: list[int]  # each level's first row
    squares: list[Tensor]  # each level's integral image of squared pixels


class ViolaJones(SlidingDetector):
    family = "cascade"
    grey = True
    rounds = 20
    taps: Tensor  # [F, 9, 3] of every stage's features, end to end
    stages: Tensor  # [S, 3] each one's window, and where its features start and stop

    def __init__(
        self,
        parts: Parts,
        *,
        window: Side = 20,
        scale_step: ScaleStep = 1.25,
        step: PositiveInt = 1,
        **options: Any,
    ) -> None:
        super().__init__(parts, window, window // 10, scale_step, **options)
        self.step = step
        # A feature votes if its response, in deviations of the window, is above its cut. A stage's votes sum to 1.
        self.cuts, self.votes, self.quorums = learned(0), learned(0), learned(0)
        self.register_buffer("taps", torch.zeros(0, TAPS, 3, dtype=torch.int32))
        self.register_buffer("stages", torch.zeros(0, 3, dtype=torch.int64))

    def add_stage(self, index: int, taps: Tensor, cuts: Tensor, votes: Tensor, quorum: float) -> None:
        self.stages = torch.cat(
            [self.stages, torch.tensor([[index, len(self.taps), len(self.taps) + len(taps)]])]
        )
        self.taps = torch.cat([self.taps, taps])
        for tensor, more in ((self.cuts, cuts), (self.votes, votes), (self.quorums, torch.tensor([quorum]))):
            tensor.data = torch.cat([tensor, more])

    def has_learned(self, index: int) -> bool:
        return bool((self.stages[:, 0] == index).any())

    def scene(self, pixels: Tensor) -> Scene:
        levels = self.pyramid(pixels)
        greys = [level.pixels[0, 0].int() for level in levels]
        *tops, rows = accumulate((len(grey) + 1 for grey in greys), initial=0)
        sums = torch.empty(rows, greys[0].shape[1] + 1, dtype=torch.int32)
        for top, grey in zip(tops, greys, strict=True):
            sums[top : top + len(grey) + 1, : grey.shape[1] + 1] = integral_image(grey)
        # Centred, the squares of the largest window still fit 31 bits.
        return Scene(levels, Tables(sums, tops, [integral_image((grey - 128).square_()) for grey in greys]))

    def features_at(self, scene: Scene, level: int) -> Tensor:
        return scene.levels[level].pixels

    def find(self, scene: Scene, index: int, window: Window, floor: float) -> Hits:
        tables: Tables = scene.features
        pitch, area, starts, deviations = tables.sums.shape[1], window.rows * window.columns, [], []
        for level in self.searched(scene, window):
            top, squares = tables.tops[level], tables.squares[level]
            own = tables.sums[top : top + len(squares), : squares.shape[1]]
            mean, power = (
                window_sums(x, window.rows, window.columns, self.step) / area for x in (own, squares)
            )
            deviations.append(
                power.sub_(mean.sub_(128).square_()).clamp_(min=MIN_DEVIATION**2).sqrt_().flatten()
            )
            ys, xs = (self.step * torch.arange(side, dtype=torch.int32) for side in mean.shape)
            starts.append(((top + ys[:, None]) * pitch + xs).flatten())
        passed, margins = self.cascade(index, tables.sums, torch.cat(starts), torch.cat(deviations))
        tops, rows = torch.tensor(tables.tops), passed.long() // pitch
        levels = torch.bucketize(rows, tops, right=True) - 1
        hits = Hits(torch.stack([levels, rows - tops[levels], passed % pitch], 1), margins)
        return hits.at(margins >= floor) if floor > 0 else hits

    def cascade(self, index: int, sums: Tensor, starts: Tensor, deviations: Tensor) -> tuple[Tensor, Tensor]:
        """Of the windows at these entries of `sums`, those that pass every stage, and their mean margins."""
        flat, margins = sums.flatten(), torch.zeros_like(deviations)
        offsets, weights = self.taps[..., 0] * sums.shape[1] + self.taps[..., 1], self.taps[..., 2]
        stages = (self.stages[:, 0] == index).nonzero()[:, 0]
        for (_, first, stop), quorum in zip(
            self.stages[stages].tolist(), self.quorums[stages].tolist(), strict=True
        ):
            if not len(starts):
                break
            own, size = slice(first, stop), max(1, READS_AT_ONCE // (TAPS * (stop - first)))
            votes = []
            for some, deviation in zip(starts.split(size), deviations.split(size), strict=True):
                read = flat.index_select(0, (offsets[own, :, None] + some).flatten()).view(
                    stop - first, TAPS, -1
                )
                responses = read.mul_(weights[own, :, None]).sum(1, dtype=torch.int32)
                above = torch.addcmul(responses.float(), self.cuts[own, None], deviation, value=-1)
                votes.append(self.votes[own] @ above.sign_().clamp_(min=0))  # quicker than a comparison
            ahead = torch.cat(votes) - quorum
            kept = (ahead >= 0).nonzero()[:, 0]
            starts, deviations, margins = (
                x.index_select(0, kept) for x in (starts, deviations, margins + ahead)
            )
        return starts, margins / max(1, len(stages))

    def passes(self, index: int, crops: Tensor) -> Tensor:
        """The indices of the windows [n, 1, rows, columns] that every stage passes."""
        tables = integral_image(crops[:, 0].int())
        starts = torch.arange(len(crops), dtype=torch.int32) * tables[0].numel()
        return (
            self.cascade(index, tables.flatten(0, 1), starts, deviations_of(crops))[0].long()
            // tables[0].numel()
        )

    def merged(self, found: Detections) -> Detections:
        """A detection is the mean of the windows that agree with it."""
        best = self.suppression(found, 0, 2 * self.max_dets)
        agree = (iou(best.boxes[:, None], found.boxes) > AGREEING_IOU) & (
            best.labels[:, None] == found.labels
        )
        weights = agree * found.scores.logit(1e-6).mul(4).exp()
        support = weights.sum(1)
        joined = Detections(
            weights @ found.boxes / support[:, None], support / (support + AGREEING_FOR_HALF), best.labels
        )
        return super().merged(joined.at(joined.scores > self.score_threshold))

    def pictures(self) -> Iterator[Picture]:
        for index, window in enumerate(self.windows):
            own = [
                f
                for _, first, stop in self.stages[self.stages[:, 0] == index].tolist()
                for f in range(first, stop)
            ]
            for number, weights in enumerate(
                as_pixel_weights(self.taps[own[:PICTURED]], window.rows, window.columns)
            ):
                yield Picture(window.label, f"feature {number + 1}", (1 + weights.sign()) / 2)


def deviations_of(crops: Tensor) -> Tensor:
    return crops.float().flatten(1).std(1, correction=0).clamp(min=MIN_DEVIATION)
