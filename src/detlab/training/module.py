"""The LightningModule that every family of detectors shares."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule
from torch import Tensor

from detlab.datamodules.base import DetectionDataModule
from detlab.evaluation.predictions import Predictions
from detlab.inference.coordinates import as_predictions, encoded_masks, in_original_pixels
from detlab.models.detector import Detector
from detlab.structures import BACKGROUND, Batch, Detections
from detlab.training import ema
from detlab.training.gathering import GatheredDetections
from detlab.training.optimizers import build_optimizer, guard_step, set_rates
from detlab.training.progress import Plan, Progress
from detlab.training.ranks import distributed
from detlab.training.schedule import Schedule
from detlab.training.stopping import stop_requested
from detlab.weights.checkpoint import Checkpoint


def has_weights(detector: Detector) -> bool:
    return next(detector.parameters(), None) is not None


class ValidationModule(LightningModule):
    """Runs a detector over the validation split, and leaves the result in `predictions` on every rank."""

    def __init__(
        self, detector: Detector, data: DetectionDataModule, labels: Sequence[int | None] = ()
    ) -> None:
        """`labels` are the data's for each of the detector's, if they differ. Classes that have none go unscored."""
        super().__init__()
        self.detector, self.data = detector, data
        self.labels = torch.tensor([BACKGROUND if label is None else label for label in labels])
        self.predictions: Predictions | None = None  # None too after a validation that was cut short

    @property
    def scored_detector(self) -> Detector:
        return self.detector

    def detect(self, batch: Batch) -> list[Detections]:
        return self.scored_detector.predict(batch)

    def on_validation_epoch_start(self) -> None:
        self._gathered = [GatheredDetections()]  # in a list, or Lightning would move it to the device

    def validation_step(self, batch: Batch | None, batch_index: int) -> None:
        if batch is not None and not stop_requested():
            detections = self.detect(batch)
            if len(self.labels):
                labels = self.labels.to(self.device)
                renamed = (replace(found, labels=labels[found.labels]) for found in detections)
                detections = [found.at(found.labels != BACKGROUND) for found in renamed]
            rows = in_original_pixels(detections, batch, self.data.val)
            self._gathered[0].update(rows, encoded_masks(detections, rows, self.data.val), len(batch.rows))

    def on_validation_epoch_end(self) -> None:
        detections, masks, images = self._gathered.pop().compute()
        self.predictions = None
        if images == len(self.data.val):
            self.predictions = as_predictions(detections, masks if self.detector.predicts_masks else None)


class DetectionModule(ValidationModule):
    """One optimiser step after another: the loss, the learning rate and the moving average."""

    learns_by_gradient = True

    def __init__(self, detector: Detector, data: DetectionDataModule, schedule: Schedule, plan: Plan) -> None:
        super().__init__(detector, data)
        self.schedule, self.plan, self.progress = schedule, plan, Progress()
        if not has_weights(detector):  # there is only its score to find
            self.progress.done, self.progress.validation_pending = 1.0, True
        self.adapt_to_data()
        self.average = ema.WeightAverage(detector) if schedule.ema else None
        self.loss: Callable[[Batch], dict[str, Tensor]] = detector.loss
        self.gradient_norm, self.lr_factor = torch.zeros(()), 0.0  # of the latest step
        self.callbacks: list[Callback] = []
        self._optimizer: torch.optim.Optimizer | None = None
        self._restored: dict[str, Any] = {}

    def adapt_to_data(self) -> None:
        """For a family whose detectors take something from the training set before their first step."""

    def start_from(self, weights: dict[str, Tensor]) -> None:
        for detector in (self.detector, self.scored_detector):
            detector.load_state_dict(weights)

    @property
    def scored_detector(self) -> Detector:
        return self.average.detector if self.average else self.detector

    @property
    def epoch(self) -> float:
        return self.progress.step / self.plan.steps_per_epoch

    def configure_callbacks(self) -> list[Callback]:
        return self.callbacks

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self._optimizer = build_optimizer(self.detector, self.schedule)
        if self._restored:
            self._optimizer.load_state_dict(self._restored.pop("optimizer"))
            self.trainer.precision_plugin.load_state_dict(self._restored.pop("scaler"))
        return self._optimizer

    def on_train_batch_start(self, batch: Batch, batch_index: int) -> None:
        # Dropout and samplers then draw the same in a resumed run, with no generator state to store.
        piece = batch_index % self.trainer.accumulate_grad_batches
        torch.manual_seed(hash((self.data.seed, self.progress.step, piece, self.global_rank)))

    def training_step(self, batch: Batch, batch_index: int) -> dict[str, Tensor]:
        terms = self.loss(batch)
        return {"loss": torch.stack(list(terms.values())).sum()} | {
            name: t.detach() for name, t in terms.items()
        }

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        step, done = self.progress.step, self.progress.done
        # The middle of the step, so that the first and the last both learn something.
        done = min(1.0, done + (0.5 / self.plan.steps if self.plan.steps else 0))
        self.lr_factor = self.schedule.factor(step, done)
        set_rates(optimizer, self.lr_factor, self.schedule.momentum_at(step, done))
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        loss_scale = scaler.scale(torch.ones((), device=self.device)) if scaler else 1.0
        self.gradient_norm = guard_step(optimizer, self.schedule.max_gradient_norm, loss_scale)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        assert self._optimizer is not None
        self._optimizer.zero_grad()  # Lightning would keep the gradients through the next forward pass
        self.progress.step += 1

    def update_average(self) -> None:
        """Called after each step. When it acts depends on the step alone, so an interruption changes nothing."""
        step = self.progress.step
        if self.average and (
            step % ema.EVERY == 0 or step % self.plan.steps_per_epoch == 0 or self.progress.done >= 1
        ):
            self.average.update(self.detector, step)

    def on_validation_start(self) -> None:
        if distributed():
            # Each rank has batch statistics of its own, and rank 0's are the ones that get saved.
            for buffer in self.scored_detector.buffers():
                torch.distributed.broadcast(buffer, 0)

    def training_state(self) -> dict[str, Any]:
        live = self._optimizer and {
            "optimizer": self._optimizer.state_dict(),
            "scaler": self.trainer.precision_plugin.state_dict(),
        }
        return {
            **(live or self._restored),
            "progress": asdict(self.progress),
            "train_fingerprint": self.data.train.fingerprint(),
            "val_fingerprint": self.data.val.fingerprint(),
            "raw_weights": self.detector.state_dict(),
            "averaged_at": self.average.step if self.average else None,
        }

    def restore(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.training
        assert state is not None
        self.progress = Progress(**state["progress"])
        if has_weights(self.detector):  # the run's length may have been changed
            self.progress.done = self.progress.share_done(self.plan)
        self.progress.validation_pending |= self.progress.done >= 1 and not checkpoint.scores
        self.data.first_step = self.progress.step
        self.detector.load_state_dict(state["raw_weights"])
        if self.average:
            self.average.detector.load_state_dict(checkpoint.weights)
            self.average.step = state["averaged_at"]
        self._restored = {name: state[name] for name in ("optimizer", "scaler") if name in state}
