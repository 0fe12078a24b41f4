"""Girshick et al., "R-CNN", 2014, and He et al., "SPP-Net", 2014: the network only learns features.

A linear SVM for each class then scores the last hidden layer, and a ridge regression for each class refines the box
from the pooled map. Training fits both; until it has, the network's own classifier stands in.
"""

from typing import Any, NamedTuple

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from detlab.errors import MeaninglessCombination
from detlab.models.dense.coders import DeltaCoder
from detlab.models.dense.priors import Grid
from detlab.models.parts import Parts
from detlab.models.region.detector import Candidates, RegionDetector
from detlab.models.region.extractors import Pool
from detlab.models.region.heads import Head, flattened, strongest
from detlab.structures import Regions

SLOPE = 2  # of the sigmoid that turns a margin into a score; the order of detections does not depend on it


class Features(NamedTuple):
    pooled: Tensor  # [N, P] the papers' pool5
    hidden: Tensor  # [N, D] their fc7


class SVMDetector(RegionDetector):
    family = "region_svms"
    needs_box_loss = False
    fitted: Tensor
    svms: Tensor  # [C, D + 1], the bias last
    regressors: Tensor  # [C, P + 1, 4]

    def __init__(
        self,
        parts: Parts,
        *,
        tune_backbone: bool = True,
        svm_cost: PositiveFloat = 0.001,
        ridge: PositiveFloat = 1000.0,
        ridge_samples: PositiveInt = 4000,
        **options: Any,
    ) -> None:
        """Without `tune_backbone` a pretrained one stays fixed. A class's regression takes about `ridge_samples`."""
        super().__init__(parts, **options)
        if len(self.stages) > 1 or self.repeats > 1 or not isinstance(self.stages[0].head, Head):
            raise MeaninglessCombination(
                "SVMs need one stage with hidden layers; leave out model.ious and model.head."
            )
        if self.backbone.pretrained and not tune_backbone:
            settings = parts.architecture["backbone"]
            if (
                settings.get("frozen_stages", "auto") != "auto"
                or settings.get("dcn", "none") != "none"
                or settings.get("sac")
            ):
                raise MeaninglessCombination(
                    "backbone.frozen_stages, dcn and sac do nothing in a backbone that stays fixed; "
                    "set model.tune_backbone=true."
                )
            self.backbone.requires_grad_(False)
        self.svm_cost, self.ridge, self.ridge_samples, self.coder = (
            svm_cost,
            ridge,
            ridge_samples,
            DeltaCoder(),
        )
        pooled = self.extractor.channels * self.extractor.bins[0] * self.extractor.bins[1]
        self.register_buffer("fitted", torch.tensor(False))
        self.register_buffer("svms", torch.zeros(parts.num_classes, self._head.output.in_features + 1))
        self.register_buffer("regressors", torch.zeros(parts.num_classes, pooled + 1, 4))

    @property
    def _head(self) -> Head:
        head = self.stages[0].head
        assert isinstance(head, Head)
        return head

    def features(self, pool: Pool, boxes: Tensor, image: Tensor) -> Features:
        """Of boxes [N, 4] in one `image` [1]."""
        pooled = pool(boxes, image.expand(len(boxes)))
        return Features(flattened(strongest(pooled)).float(), self._head.features(pooled).float())

    def candidates(self, pool: Pool, regions: Regions, image: Tensor, size: Tensor) -> Candidates:
        if not self.fitted:
            return super().candidates(pool, regions, image, size)
        boxes = regions.boxes[0]
        pooled, hidden = self.features(pool, boxes, image)
        with torch.autocast(boxes.device.type, enabled=False):
            margins = hidden @ self.svms[:, :-1].T + self.svms[:, -1]
            offsets = torch.einsum("rp,cpk->rck", pooled, self.regressors[:, :-1]) + self.regressors[:, -1]
        return Candidates(
            (SLOPE * margins).sigmoid() * regions.valid[0, :, None],
            lambda rows, labels: self.coder.decode(offsets[rows, labels], Grid.of(boxes[rows])),
        )
