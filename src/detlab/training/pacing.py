"""After each step: read the clock, and decide for all ranks whether to go on, validate or stop."""

from time import monotonic
from typing import Any

from pytorch_lightning import Callback, Trainer

from detlab.training.module import DetectionModule
from detlab.training.ranks import maximum_over_ranks
from detlab.training.stopping import stop_requested


def step_ended(trainer: Trainer, batch_index: int) -> bool:
    return (batch_index + 1) % trainer.accumulate_grad_batches == 0


class Pacing(Callback):
    """Comes first among the callbacks, which act on what it decides."""

    def __init__(self, module: DetectionModule) -> None:
        self.module = module
        self.interrupted_by: int | None = None  # the signal's number, once every rank knows of it
        self._started_at: float | None = None

    def read_clock(self) -> float:
        """Bring `progress.seconds` up to date, and return how much was added."""
        progress = self.module.progress
        if self._started_at is None:
            self._started_at = monotonic() - progress.seconds
        before, progress.seconds = progress.seconds, monotonic() - self._started_at
        return progress.seconds - before

    def on_train_start(self, trainer: Trainer, _: Any) -> None:
        self.read_clock()

    def on_train_batch_end(
        self, trainer: Trainer, _: Any, outputs: Any, batch: Any, batch_index: int
    ) -> None:
        if not step_ended(trainer, batch_index):
            return
        progress, plan = self.module.progress, self.module.plan
        progress.step_seconds += (self.read_clock() - progress.step_seconds) / min(progress.step, 4)
        # Rank 0's clock rules.
        verdict = (
            (progress.share_done(plan), progress.validation_due(plan)) if trainer.is_global_zero else (0, 0)
        )
        number, done, due = maximum_over_ranks(stop_requested(), *verdict)
        self.interrupted_by = int(number) or None
        progress.done = done
        progress.validation_pending = bool(due) or done >= 1
        self.module.update_average()
        trainer.should_stop = done >= 1 or self.interrupted_by is not None
        # Lightning offers to validate after every step, and this is its switch.
        trainer.limit_val_batches = float(progress.validation_pending and not self.interrupted_by)

    def on_validation_start(self, trainer: Trainer, _: Any) -> None:
        self.read_clock()
        self._validating_since = self.module.progress.seconds

    def on_validation_end(self, trainer: Trainer, _: Any) -> None:
        self.module.progress.validation_pending = self.module.predictions is None
        self.interrupted_by = int(maximum_over_ranks(stop_requested())[0]) or None
        trainer.should_stop |= self.interrupted_by is not None

    def validation_saved(self) -> None:
        """Called once a validation's checkpoints are written, since they are part of its cost."""
        self.read_clock()
        progress = self.module.progress
        progress.validation_seconds, progress.validated_at = (
            progress.seconds - self._validating_since,
            progress.seconds,
        )
