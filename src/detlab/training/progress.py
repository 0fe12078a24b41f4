"""How far a run has come, by steps or by the clock, and what is due next."""

from dataclasses import dataclass
from typing import Literal

VALIDATIONS = 12  # about as many as a run of fixed length makes
TRAINING_PER_VALIDATION = 15  # a run against the clock trains this many times as long as it validates
SECONDS_BETWEEN_SAVES = 600


@dataclass(frozen=True)
class Plan:
    """A run ends at `steps` or at `seconds`, whichever comes first. It has at least one of them."""

    steps: int | None
    seconds: float | None
    steps_per_epoch: int
    validate_every: int | Literal["auto"] | None  # epochs; None validates only at the end
    validation_in_steps: float  # a guess at what validating costs, until it has been timed


@dataclass
class Progress:
    """Stored in last.ckpt. The times are those of rank 0."""

    step: int = 0
    done: float = 0.0  # the share of the run that lies behind; 1 ends it
    seconds: float = 0.0  # spent in fitting, over all sittings
    step_seconds: float = 0.0  # a running mean
    validation_seconds: float | None = None  # of the latest validation, with its checkpoints
    validated_at: float = 0.0
    saved_at: float = 0.0
    validation_pending: bool = False

    def share_done(self, plan: Plan) -> float:
        shares = [self.step / plan.steps] if plan.steps else []
        if plan.seconds:
            available = plan.seconds - self._reserve(plan)
            shares.append(1.0 if self.seconds + self.step_seconds >= available else self.seconds / available)
        return min(1.0, max(shares))

    def validation_due(self, plan: Plan) -> bool:
        epoch, within = divmod(self.step, plan.steps_per_epoch)
        # One so near the end would spend the time that is kept for the last.
        if within or (
            plan.seconds and self.seconds + self.step_seconds + 2 * self._reserve(plan) > plan.seconds
        ):
            return False
        if plan.validate_every != "auto":
            return plan.validate_every is not None and epoch % plan.validate_every == 0
        if plan.steps:
            return epoch % -(-plan.steps // (VALIDATIONS * plan.steps_per_epoch)) == 0
        return self.seconds - self.validated_at >= TRAINING_PER_VALIDATION * (self.validation_seconds or 0)

    def _reserve(self, plan: Plan) -> float:
        """The seconds to allow for a validation."""
        return 1.2 * (self.validation_seconds or plan.validation_in_steps * self.step_seconds)

    def save_due(self) -> bool:
        return self.seconds - self.saved_at >= SECONDS_BETWEEN_SAVES
