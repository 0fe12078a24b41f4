"""The learning rate as a function of how much of the run is done, so that one schedule fits any length."""

import math
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from detlab.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]


class Schedule(Settings):
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: PositiveFloat = 3e-4
    backbone_lr_factor: NonNegativeFloat | Literal["auto"] = 1.0
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9  # AdamW's first beta
    weight_decay: NonNegativeFloat = 1e-4
    max_gradient_norm: PositiveFloat | None = None
    epochs: PositiveInt | Literal["auto"] = "auto"
    warmup: Share = 0.0  # of the run
    max_warmup_steps: PositiveInt = 1000
    decay: Literal["linear", "cosine"] | tuple[Share, ...] = "linear"  # or where the rate drops tenfold
    ema: bool = False

    def factor(self, step: int, done: float) -> float:
        """What multiplies `lr` at the step after `step` steps, when the share `done` of the run lies behind."""
        warmed = max(done / self.warmup if self.warmup else 1.0, (step + 1) / self.max_warmup_steps)
        if self.decay == "linear":
            decayed = 1 - done
        elif self.decay == "cosine":
            decayed = (1 + math.cos(math.pi * done)) / 2
        else:
            decayed = 0.1 ** sum(done >= drop for drop in self.decay)
        return min(1.0, warmed) * decayed

    def epochs_for(self, images: int) -> int:
        """`auto` gives 200 images 80 epochs, 2,000 get 25, and 9,000 or more the 12 of the COCO recipes."""
        if self.epochs != "auto":
            return self.epochs
        return max(12, min(300, round(80 * math.sqrt(200 / images))))
