"""A run's history: always in its own folder, and in W&B too."""

import json
from typing import Any

from detlab.files import write_text
from detlab.runs import RunFolder
from detlab.training.module import DetectionModule


class Tracker:
    """With no folder, as on every rank but 0, it keeps nothing."""

    def __init__(self, run: RunFolder | None, wandb_run: Any = None, first_step: int = 0) -> None:
        self.run, self.wandb_run = run, wandb_run
        if run:
            # A killed run logged steps after its last checkpoint, and is about to take them again.
            kept = [row for row in run.read_history() if row["step"] <= first_step]
            write_text(run.history, "".join(json.dumps(row) + "\n" for row in kept))

    def log(self, module: DetectionModule, figures: dict[str, float]) -> None:
        row = {
            "step": module.progress.step,
            "epoch": module.epoch,
            "seconds": module.progress.seconds,
        } | figures
        if self.run:
            with self.run.history.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
        if self.wandb_run:
            self.wandb_run.log(row)
