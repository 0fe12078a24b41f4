"""What the region family adds to the shared LightningModule."""

import logging
import math
from dataclasses import replace
from functools import cached_property
from time import monotonic
from typing import Any

import numpy as np
import torch

from detlab.data.pipeline.sampling import every_class_first
from detlab.models.dense.priors import Priors
from detlab.models.region.svms import SVMDetector
from detlab.structures import Batch
from detlab.training.module import DetectionModule
from detlab.training.ranks import maximum_over_ranks
from detlab.training.solvers import scikit_learn
from detlab.training.svm_fitting import fit_svms

log = logging.getLogger(__name__)

FITTING_SHARE = 0.35  # of a time budget; the SVMs take as many images as that allows
FITTING_COST = 1.1  # of an image, as a multiple of its prediction
MINING_OVERRUN = 1.1  # past that share, mining stops, as it does where the host is far slower than the device
MOST_KEPT_BACK = 0.7  # of a time budget, from the fine-tuning


class RegionModule(DetectionModule):
    def adapt_to_data(self) -> None:
        for part in self.detector.modules():
            if isinstance(part, Priors):
                part.fit(self.data.object_sizes(), self.data.settings.resize_rule.size)


class SVMModule(RegionModule):
    """Fits the SVMs and the box regression before each validation, which by default comes only at the end."""

    def adapt_to_data(self) -> None:
        super().adapt_to_data()
        scikit_learn("region")  # a missing extra is named now, rather than after the fine-tuning
        if self.plan.validate_every == "auto":
            self.plan = replace(self.plan, validate_every=None)

    @property
    def svm_detector(self) -> SVMDetector:
        assert isinstance(self.scored_detector, SVMDetector)
        return self.scored_detector

    def on_train_start(self) -> None:
        if not (budget := self.plan.seconds):
            return
        needed = (FITTING_COST * len(self._rows) + len(self.data.val)) * self._seconds_per_image
        self.progress.validation_seconds = min(needed, MOST_KEPT_BACK * budget)
        if needed > MOST_KEPT_BACK * budget:
            log.warning(
                "The SVMs and one validation take about %.0f s, so the run may overrun its %.0f s; "
                "raise time, or set data.limit_val.",
                *(needed, budget),
            )

    def on_train_batch_start(self, batch: Batch, batch_index: int) -> None:
        super().on_train_batch_start(batch, batch_index)
        self.svm_detector.fitted.fill_(False)

    def on_validation_start(self) -> None:
        super().on_validation_start()
        if self.svm_detector.fitted:  # the run was interrupted in the validation itself
            return
        own = self._rows[self.global_rank :: self.trainer.world_size]
        seconds = MINING_OVERRUN * FITTING_SHARE * (self.plan.seconds or math.inf)
        with torch.no_grad():
            fit_svms(
                self.svm_detector,
                lambda: map(self._on_device, self.data.unaugmented_loader(own)),
                self._autocast,
                deadline=monotonic() + seconds,
            )

    def _on_device(self, batch: Any) -> Batch:
        moved = self.data.transfer_batch_to_device(batch, self.device, 0)
        assert moved is not None
        return moved

    def _autocast(self) -> Any:
        return self.trainer.precision_plugin.forward_context()

    @cached_property
    def _rows(self) -> list[int]:
        rows, essential = every_class_first(self.data.train, self.data.seed)
        if not self.plan.seconds:
            return rows
        affordable = int(FITTING_SHARE * self.plan.seconds / (FITTING_COST * self._seconds_per_image))
        return rows[: max(essential, affordable)]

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
