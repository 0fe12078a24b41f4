"""What the region family adds to the shared LightningModule."""

from dataclasses import replace
from functools import cached_property
from time import monotonic
from typing import Any

import numpy as np
import torch

from detlab.models.dense.priors import Priors
from detlab.models.region.svms import SVMDetector
from detlab.structures import Batch
from detlab.training.module import DetectionModule
from detlab.training.ranks import maximum_over_ranks
from detlab.training.svm_fitting import fit_svms, linear_svc

FITTING_SHARE = 0.35  # of a time budget; the SVMs take as many images as that allows
FITTING_COST = 1.1  # of an image, as a multiple of its prediction


class RegionModule(DetectionModule):
    def adapt_to_data(self) -> None:
        for part in self.detector.modules():
            if isinstance(part, Priors):
                part.fit(self.data.object_sizes(), self.data.settings.resize_rule.size)


class SVMModule(RegionModule):
    """Fits the SVMs and the box regression before each validation, which by default comes only at the end."""

    def adapt_to_data(self) -> None:
        super().adapt_to_data()
        linear_svc()  # a missing extra is named now, rather than after the fine-tuning
        if self.plan.validate_every == "auto":
            self.plan = replace(self.plan, validate_every=None)

    @property
    def svm_detector(self) -> SVMDetector:
        assert isinstance(self.scored_detector, SVMDetector)
        return self.scored_detector

    def on_train_start(self) -> None:
        if self.plan.seconds:
            images = FITTING_COST * len(self._rows) + len(self.data.val)
            self.progress.validation_seconds = images * self._seconds_per_image

    def on_train_batch_start(self, batch: Batch, batch_index: int) -> None:
        super().on_train_batch_start(batch, batch_index)
        self.svm_detector.fitted.fill_(False)

    def on_validation_start(self) -> None:
        super().on_validation_start()
        own = self._rows[self.global_rank :: self.trainer.world_size]
        with torch.no_grad():
            fit_svms(
                self.svm_detector,
                lambda: map(self._on_device, self.data.unaugmented_loader(own)),
                self._autocast,
            )

    def _on_device(self, batch: Any) -> Batch:
        moved = self.data.transfer_batch_to_device(batch, self.device, 0)
        assert moved is not None
        return moved

    def _autocast(self) -> Any:
        return self.trainer.precision_plugin.forward_context()

    @cached_property
    def _rows(self) -> list[int]:
        rows = np.random.default_rng(self.data.seed).permutation(len(self.data.train)).tolist()
        if not self.plan.seconds:
            return rows
        return rows[
            : max(1, int(FITTING_SHARE * self.plan.seconds / (FITTING_COST * self._seconds_per_image)))
        ]

    @cached_property
    def _seconds_per_image(self) -> float:
        """Of prediction, with every rank at work. The first image only warms up."""
        detector, times = self.svm_detector, []
        training = detector.training
        for batch in self.data.unaugmented_loader(np.linspace(0, len(self.data.train) - 1, 4, dtype=int)):
            start = monotonic()
            with self._autocast():
                detector.eval().predict(self._on_device(batch))[0].to("cpu")
            times.append(monotonic() - start)
        detector.train(training)
        return maximum_over_ranks(float(np.mean(times[1:])))[0] / self.trainer.world_size
