"""A progress bar over the whole run, by steps or by the clock."""

import logging
from datetime import timedelta
from typing import Any

import rich
from pytorch_lightning import Callback, Trainer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from detlab.training.loss_monitor import LossMonitor
from detlab.training.module import DetectionModule

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30  # where the output is a file or a pipe, and has no bar


class ProgressBar(Callback):
    def __init__(self, module: DetectionModule, losses: LossMonitor) -> None:
        self.module, self.losses = module, losses
        self.interactive = rich.get_console().is_interactive
        columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
        self.bar = Progress(*columns, transient=True, refresh_per_second=2, disable=not self.interactive)
        self.task = self.bar.add_task("starting", total=1.0)
        self._line_at = module.progress.seconds

    def on_train_start(self, *_: Any) -> None:
        if self.interactive:
            self.bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        progress, loss = self.module.progress, self.losses.latest_loss
        left = timedelta(seconds=round(progress.seconds * (1 - progress.done) / max(progress.done, 1e-9)))
        text = f"epoch {self.module.epoch:.1f}  step {progress.step}"
        text += f"  loss {loss:.3f}  {left} left" if loss is not None else ""
        self.bar.update(self.task, completed=progress.done, description=text)
        if not self.interactive and progress.seconds - self._line_at >= SECONDS_BETWEEN_LINES:
            self._line_at = progress.seconds
            log.info("%3.0f%%  %s", 100 * progress.done, text)

    def on_validation_batch_end(
        self, trainer: Trainer, _: Any, outputs: Any, batch: Any, index: int, *__: Any
    ) -> None:
        self.bar.update(self.task, description=f"validating {index + 1}/{trainer.num_val_batches[0]}")

    def on_train_end(self, *_: Any) -> None:
        if self.interactive:
            self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.on_train_end()
