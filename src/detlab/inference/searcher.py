"""Running a detector over decoded images, in batches that never change a result."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched, groupby, islice

import numpy as np
import torch
from numpy.typing import NDArray

from detlab.data.pipeline.resize import Resize, padded
from detlab.data.pipeline.samples import Sample, collate, resample
from detlab.data.pipeline.sampling import images_at_once
from detlab.inference.views import Search, View
from detlab.models.detector import Detector
from detlab.structures import Detections

type Pixels = NDArray[np.uint8]
"""Upright RGB [H, W, 3]."""


@dataclass(frozen=True)
class Searcher:
    """Detections come on the host, in the image's own pixels. The detector is on `device` already."""

    detector: Detector
    resize: Resize
    device: torch.device
    half: torch.dtype | None
    search: Search = field(default_factory=Search)
    cap: bool = True  # whether the detector's `max_dets` holds for a whole image, or else for each tile

    def __call__(self, pixels: Pixels) -> Detections:
        ((_, found),) = self.each([pixels], lambda same: same)
        return found

    def each[Item](
        self, items: Iterable[Item], pixels_of: Callable[[Item], Pixels]
    ) -> Iterator[tuple[Item, Detections]]:
        """In order, and never more than a batch ahead."""
        waiting: deque[tuple[Item, list[View]]] = deque()

        def every_view() -> Iterator[tuple[View, Sample]]:
            for item in items:
                pixels = pixels_of(item)
                views = self.search.views((pixels.shape[0], pixels.shape[1]), self.resize)
                waiting.append((item, views))
                yield from ((view, self._shown(pixels, view)) for view in views)

        found = self._detected(every_view())
        for first in found:
            item, views = waiting.popleft()
            own = [first, *islice(found, len(views) - 1)]
            yield item, self.search.merged(views, own, self.detector.max_dets, self.cap)

    def _shown(self, pixels: Pixels, view: View) -> Sample:
        left, top, right, bottom = view.window
        image = resample(pixels[top:bottom, left:right], *view.size, self.resize.antialiases)
        return Sample(image.flip(1) if view.flipped else image)

    def _detected(self, shown: Iterable[tuple[View, Sample]]) -> Iterator[Detections]:
        def padded_shape(pair: tuple[View, Sample]) -> list[int]:
            return padded(np.array(pair[0].size), self.resize.multiple).tolist()

        for shape, alike in groupby(shown, padded_shape):
            for some in batched(alike, images_at_once(*shape), strict=False):
                batch = collate([sample for _, sample in some], multiple=self.resize.multiple).to(self.device)
                with (
                    torch.inference_mode(),
                    torch.autocast(self.device.type, self.half, self.half is not None),
                ):
                    found = self.detector.predict(batch)
                yield from (view.in_image(own.to("cpu")) for (view, _), own in zip(some, found, strict=True))
