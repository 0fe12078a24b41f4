"""The LightningModule of the sliding-window detectors. A step is a whole round, and so an epoch."""

import logging
import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from time import monotonic
from typing import Any

import torch
from torch import Tensor

from detlab.data.pipeline.sampling import every_class_first
from detlab.errors import DetlabError, Interrupted
from detlab.models.classical.engine import SlidingDetector
from detlab.models.classical.shapes import MIN_EXAMPLES
from detlab.structures import Batch
from detlab.training.classical.mining import Example
from detlab.training.module import DetectionModule
from detlab.training.stopping import stop_requested

log = logging.getLogger(__name__)

IMAGES_PER_ROUND = 1000
CROPPED_SHARE = 0.8  # an object that fills so much of its image was cut out of another
MINING_SHARE = 0.75  # of a round's time; the rest is for its last solution
SHARING_ROUNDS = 7  # the most that the time left is divided among


class RoundModule(DetectionModule):
    detector: SlidingDetector
    learns_by_gradient = False
    cut_short = False  # whether time ended the latest round before its images did

    def adapt_to_data(self) -> None:
        self.automatic_optimization = False
        table, (sizes, usable) = self.data.train, self.data.objects()
        labels = torch.from_numpy(table.labels[usable]).long()
        areas = self.data.settings.resize_rule(table.sizes).prod(1)[table.image_of_each_object()[usable]]
        self.detector.fit_windows(sizes, labels, sizes.prod(1) > CROPPED_SHARE * torch.from_numpy(areas))
        self.counts = labels.bincount(minlength=len(table.classes)).tolist()
        rare = [
            f"{n} ({count})"
            for n, count in zip(table.classes.names, self.counts, strict=True)
            if count < MIN_EXAMPLES
        ]
        if not self.detector.windows:
            raise DetlabError(
                f"No class has the {MIN_EXAMPLES} examples that a window needs: {', '.join(rare)}; label more."
            )
        if rare:
            log.warning(
                "These classes have fewer than %d examples, and will not be found: %s.",
                MIN_EXAMPLES,
                ", ".join(rare),
            )
        self.images = min(len(table), IMAGES_PER_ROUND)
        self.plan = replace(self.plan, validation_in_steps=len(self.data.val) / self.images)

    def configure_optimizers(self) -> Any:
        return None

    @abstractmethod
    def fit_round(self) -> dict[str, float]:
        """Improve the detector from `examples`, and return the losses to log."""

    def finish(self) -> None:
        """End the run with this round, since another would learn nothing."""
        self.plan = replace(self.plan, steps=self.progress.step + 1)

    def training_step(self, batch: Batch, batch_index: int) -> dict[str, Tensor]:
        with torch.no_grad():
            losses = {name: torch.tensor(value) for name, value in self.fit_round().items()}
        self.progress.step += 1
        return losses

    def copies(self, index: int, wanted: int) -> int:
        """How often to take each object, for about `wanted` positives in a round."""
        label = self.detector.windows[index].label
        each = (
            self.counts[label]
            * self.images
            / len(self.data.train)
            / sum(w.label == label for w in self.detector.windows)
        )
        return max(1, round(wanted / ((1 + self.flips) * max(1.0, each))))

    @property
    def flips(self) -> bool:
        return self.data.augment.flip > 0

    def examples(self) -> Iterator[Example]:
        """A round's images, which differ from round to round where there are many, for as long as time allows."""
        rows, essential = every_class_first(
            self.data.train, [self.data.seed, self.progress.step], MIN_EXAMPLES
        )
        deadline, self.cut_short = math.inf, False
        if self.plan.seconds and self.plan.steps:
            rounds = min(self.plan.steps - self.progress.step, SHARING_ROUNDS) + self.plan.validation_in_steps
            deadline = monotonic() + MINING_SHARE * (self.plan.seconds - self.progress.seconds) / rounds
        for count, batch in enumerate(self.data.unaugmented_loader(rows[: max(essential, self.images)])):
            if number := stop_requested():  # last.ckpt holds the round before
                raise Interrupted(number, {"train_seconds": self.progress.seconds})
            if count >= essential and monotonic() > deadline:
                self.cut_short = True
                return
            if isinstance(batch, DetlabError):
                raise batch
            yield Example(self.detector, batch)
