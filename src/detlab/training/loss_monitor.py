"""Logs the training losses, and stops a run whose loss stays non-finite. It reads the device every few steps."""

from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from detlab.errors import DetlabError
from detlab.structures import Batch
from detlab.training.module import DetectionModule
from detlab.training.pacing import step_ended
from detlab.training.ranks import from_every_rank
from detlab.training.tracking import Tracker

PATIENCE = 20  # skipped steps in a row; float16's loss scale needs up to 16 halvings to settle


class LossMonitor(Callback):
    def __init__(self, module: DetectionModule, tracker: Tracker, every: int) -> None:
        self.module, self.tracker, self.every = module, tracker, every
        self.latest_loss: float | None = None
        self._losses: list[Tensor] = []
        self._rows: list[tuple[int, ...]] = []
        self._norms: list[Tensor] = []
        self._skipped = 0

    def on_train_batch_end(
        self, trainer: Trainer, _: Any, outputs: Any, batch: Batch, batch_index: int
    ) -> None:
        terms = {name: value for name, value in outputs.items() if name != "loss"}
        self._losses.append(torch.stack(list(terms.values())))
        self._rows.append(batch.rows)
        if step_ended(trainer, batch_index):
            self._norms.append(self.module.gradient_norm)
            progress = self.module.progress
            every = self.every if self.module.learns_by_gradient else 1
            if progress.step % every == 0 or progress.validation_pending or trainer.should_stop:
                self._flush(list(terms))

    def _flush(self, names: list[str]) -> None:
        norms = torch.stack(self._norms).cpu()
        every_rank = from_every_rank((torch.stack(self._losses).cpu(), self._rows))
        losses, rows = torch.cat([own for own, _ in every_rank]), [r for _, own in every_rank for r in own]
        self._losses, self._rows, self._norms = [], [], []

        for finite in norms.isfinite().tolist():
            self._skipped = 0 if finite else self._skipped + 1
        usable = losses.isfinite().all(1)
        # A run must not end, or be saved, on a loss that has been non-finite since it was last looked at.
        lasting = self.module.progress.validation_pending and self._skipped and not usable.any()
        if self._skipped >= PATIENCE or lasting:
            raise DetlabError(self._explain(names, losses, rows))

        by_gradient = self.module.learns_by_gradient
        row = {"lr": self.module.schedule.lr * self.module.lr_factor} if by_gradient else {}
        if usable.any():
            means = losses[usable].mean(0)
            self.latest_loss = float(means.sum())
            row |= {"loss": self.latest_loss, **dict(zip(names, means.tolist(), strict=True))}
        if by_gradient and norms.isfinite().any():
            row["gradient_norm"] = float(norms[norms.isfinite()].mean())
        if not norms.isfinite().all():
            row["skipped_steps"] = int((~norms.isfinite()).sum())
        self.tracker.log(self.module, {f"train/{name}": value for name, value in row.items()})

    def _explain(self, names: list[str], losses: Tensor, rows: list[tuple[int, ...]]) -> str:
        broken = ~losses.isfinite()
        terms = [name for name, bad in zip(names, broken.any(0), strict=True) if bad]
        what = f"The {' and '.join(terms)} loss" if terms else "The gradient"
        batch = rows[int(broken.any(1).int().argmax())]
        images = ", ".join(self.module.data.train.images.name(row) for row in batch[:3])
        return (
            f"{what} has not been finite for {self._skipped} steps up to step {self.module.progress.step}, on images "
            f"such as {images}; lower schedule.lr, or set trainer.precision=32."
        )
