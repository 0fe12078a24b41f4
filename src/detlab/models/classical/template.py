"""Template matching: a window's score is its best normalised cross-correlation with any of a few mean crops."""

from collections.abc import Iterator
from typing import Any

from pydantic import PositiveInt
from torch import Tensor

from detlab.models.classical.engine import Picture, ScaleStep, Side, SlidingDetector, Window, learned
from detlab.models.parts import Parts
from detlab.ops.integral import cross_correlation


class TemplateMatcher(SlidingDetector):
    family = "template"
    rounds = 1

    def __init__(
        self,
        parts: Parts,
        *,
        window: Side = 24,
        scale_step: ScaleStep = 1.15,
        step: PositiveInt = 2,
        templates: PositiveInt = 4,
        **options: Any,
    ) -> None:
        """Each window has so many `templates`."""
        super().__init__(parts, window, window // 6, scale_step, **options)
        self.step, self.count, self.templates = step, templates, learned(0)

    def allocate(self, count: int, rows: int, columns: int) -> None:
        self.templates = learned(count, self.count, 3, rows, columns)

    def own(self, index: int, window: Window) -> Tensor:
        return self.templates[index, :, :, : window.rows, : window.columns]

    def margins(self, features: Tensor, index: int, window: Window) -> Tensor:
        return cross_correlation(features, self.own(index, window), self.step)[0].amax(0)

    def probabilities(self, margins: Tensor) -> Tensor:
        return margins.clamp(max=1)

    @property
    def floor(self) -> float:
        return self.score_threshold

    def pictures(self) -> Iterator[Picture]:
        for index, window in enumerate(self.windows):
            for template in self.own(index, window):
                yield Picture(window.label, "template", template.permute(1, 2, 0) / 255)
