"""Proposals as a model of their own, which is scored by recall."""

from abc import abstractmethod
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from detlab.models.dense.levels import LevelNumber, strides_of
from detlab.models.detector import Detector
from detlab.models.parts import Parts, find_part
from detlab.models.region.proposals.base import Proposals, Proposed
from detlab.models.region.proposals.unlearned import UnlearnedProposals
from detlab.ops.grouping import BoxFinder
from detlab.ops.roi import Maps
from detlab.structures import Batch, Detections


class ProposingDetector(Detector):
    family = "region"
    proposals: Proposals

    @property
    @abstractmethod
    def proposal_count(self) -> int:
        """For an image, at test time."""

    def slow_proposals(self) -> tuple[BoxFinder, int] | None:
        if not isinstance(self.proposals, UnlearnedProposals):
            return None
        return self.proposals.finder(self.proposal_count), self.proposal_count


class Proposer(ProposingDetector):
    """Its detections are the proposals, all of label 0. The levels and width are those of an RPN's neck."""

    has_classes = False
    score_threshold = 0.0

    def __init__(
        self,
        parts: Parts,
        *,
        min_level: LevelNumber = 2,
        max_level: LevelNumber = 5,
        width: PositiveInt | Literal["backbone"] = 256,
    ) -> None:
        super().__init__()
        if getattr(find_part("proposals", parts.name("proposals")), "learned", False):
            self.backbone, self.neck = parts.features(strides_of(min_level, max_level), width)
            losses = parts.build("loss", 1, True), parts.box_loss()
            self.proposals = parts.build("proposals", parts, self.neck.levels, losses)
        else:
            self.proposals = parts.build("proposals", parts, [])

    @property
    def proposal_count(self) -> int:
        return min(self.proposals.count(self.max_dets), self.max_dets)

    def forward(self, batch: Batch, learning: bool) -> Proposed:
        levels = Maps([], [])
        if self.proposals.learned:
            maps = self.neck.extract(self.backbone, batch.images, batch.sizes)
            levels = Maps(maps, [level.stride for level in self.neck.levels])
        return self.proposals(batch, levels, self.proposal_count, learning)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self(batch, learning=True).terms

    @torch.no_grad()
    def predict(self, batch: Batch) -> list[Detections]:
        regions, scores, _ = self(batch, learning=False)
        return [
            Detections(boxes[valid], own[valid], torch.zeros_like(own[valid], dtype=torch.int64))
            for boxes, own, valid in zip(regions.boxes, scores, regions.valid, strict=True)
        ]
