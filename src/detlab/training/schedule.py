"""The learning rate as a function of how much of the run is done, so that one schedule fits any length."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from detlab.errors import DetlabError
from detlab.settings import Settings, Share


class Schedule(Settings):
    optimizer: Literal["adamw", "adam", "sgd", "muon"] = "adamw"
    lr: PositiveFloat = 3e-4
    backbone_lr_factor: NonNegativeFloat | Literal["auto"] = 1.0
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9  # AdamW's first beta
    beta2: Annotated[float, Field(ge=0, lt=1)] = 0.999  # Adam's memory of the gradients' size
    weight_decay: NonNegativeFloat = 1e-4
    max_gradient_norm: PositiveFloat | None = None
    epochs: PositiveInt | Literal["auto"] = "auto"
    warmup: Share = 0.0  # of the run
    max_warmup_steps: PositiveInt | None = 1000
    warmup_lr_factor: Share = 0.0  # of `lr`, where warm-up starts
    warmup_momentum: Annotated[float, Field(gt=0, lt=1)] | None = None  # where momentum starts, if it moves
    # The curve of the rate, or the shares of the run at which it drops tenfold.
    decay: Literal["linear", "cosine", "one_cycle"] | tuple[Share, ...] = "linear"
    final_lr_factor: Share = 0.0  # of `lr`, where a curve ends
    ema: bool = False
    nesterov: bool = False
    weight_decay_on: Literal["auto", "weights", "all"] = "auto"  # auto spares biases and norms under AdamW

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        needs = {
            "nesterov": (self.optimizer == "sgd" and self.momentum, "schedule.optimizer=sgd with momentum"),
            "warmup_momentum": (
                self.warmup and self.momentum,
                "schedule.warmup and schedule.momentum above 0",
            ),
            "warmup_lr_factor": (self.warmup, "schedule.warmup above 0"),
            "final_lr_factor": (isinstance(self.decay, str), "a curve as schedule.decay"),
        }
        for key, (met, need) in needs.items():
            if getattr(self, key) and not met:
                raise DetlabError(f"schedule.{key} needs {need}; change one or the other.")
        return self

    def factor(self, step: int, done: float) -> float:
        """What multiplies `lr` at the step after `step` steps, when the share `done` of the run lies behind."""
        warmed = _between(self.warmup_lr_factor, 1, self._rise(step, done))
        return warmed * _between(self.final_lr_factor, 1, self._fall(done))

    def momentum_at(self, step: int, done: float) -> float:
        """It follows the rate through warm-up, and back again in one cycle (Smith, 2018)."""
        along = self._rise(step, done) * (self._fall(done) if self.decay == "one_cycle" else 1)
        return _between(self.warmup_momentum or self.momentum, self.momentum, along)

    def _rise(self, step: int, done: float) -> float:
        by_steps = (step + 1) / self.max_warmup_steps if self.max_warmup_steps else 0.0
        warmed = min(1.0, max(done / self.warmup if self.warmup else 1.0, by_steps))
        return 1 - _half_cosine(warmed) if self.decay == "one_cycle" else warmed

    def _fall(self, done: float) -> float:
        if self.decay == "linear":
            return 1 - done
        if self.decay == "cosine":
            return _half_cosine(done)
        if self.decay == "one_cycle":
            return _half_cosine((done - self.warmup) / (1 - self.warmup)) if done > self.warmup else 1.0
        return 0.1 ** sum(done >= drop for drop in self.decay)

    @property
    def decays_biases(self) -> bool:
        """And norms. AdamW's decay is far stronger than the SGD recipes', too strong for those."""
        return (
            self.optimizer in ("adam", "sgd")
            if self.weight_decay_on == "auto"
            else self.weight_decay_on == "all"
        )

    def epochs_for(self, images: int) -> int:
        """`auto` gives 200 images 80 epochs, 2,000 get 25, and 9,000 or more the 12 of the COCO recipes."""
        if self.epochs != "auto":
            return self.epochs
        return max(12, min(300, round(80 * math.sqrt(200 / images))))


def _between(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def _half_cosine(share: float) -> float:
    return (1 + math.cos(math.pi * share)) / 2
