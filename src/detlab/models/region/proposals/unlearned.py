"""Selective search and Edge Boxes as parts of a detector."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field, PositiveInt

from detlab.models.region.proposals.base import Count, Proposals, Proposed
from detlab.ops.grouping import BoxFinder, EnclosedContours, HierarchicalGrouping, opencv
from detlab.ops.roi import Maps
from detlab.structures import Batch, Regions

USUAL_MOST = 2000  # boxes that Edge Boxes keeps at the least, so that models which take fewer share one cache


class UnlearnedProposals(Proposals):
    """Takes the boxes that a loader has put in the batch, or else finds them now."""

    learned = False

    def __init__(self, count: Count) -> None:
        super().__init__(count)
        opencv()  # a missing extra is named before any data is read

    def finder(self, count: int) -> BoxFinder:
        raise NotImplementedError

    def forward(self, batch: Batch, levels: Maps, count: int, learning: bool) -> Proposed:
        regions = batch.targets.proposals
        if regions is None:
            images, find = batch.images.permute(0, 2, 3, 1).numpy(force=True), self.finder(count)
            sizes = batch.sizes.tolist()
            found = [find(image[:h, :w])[:count] for image, (h, w) in zip(images, sizes, strict=True)]
            regions = Regions.padded([torch.from_numpy(boxes).float() for boxes in found]).to(
                batch.images.device
            )
        places = torch.arange(regions.valid.shape[1], device=regions.valid.device)
        return Proposed(regions, regions.valid / (1.0 + places).sqrt(), {})


class SelectiveSearch(UnlearnedProposals):
    def __init__(
        self,
        *_: Any,
        count: Count = "auto",
        side: PositiveInt = 500,
        thresholds: Annotated[Sequence[PositiveInt], Field(min_length=1)] = (50, 100),
    ) -> None:
        super().__init__(count)
        self._finder = HierarchicalGrouping(side, tuple(thresholds))

    def finder(self, count: int) -> BoxFinder:
        return self._finder


class EdgeBoxes(UnlearnedProposals):
    def __init__(
        self, *_: Any, count: Count = "auto", side: PositiveInt = 500, min_area: PositiveInt = 250
    ) -> None:
        super().__init__(count)
        self.side, self.min_area = side, min_area

    def finder(self, count: int) -> BoxFinder:
        return EnclosedContours(self.side, max(count, USUAL_MOST), self.min_area)
