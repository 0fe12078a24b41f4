"""Scores each validation, and keeps best.ckpt and last.ckpt. Only rank 0 acts."""

import logging
from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from detlab.errors import DetlabError
from detlab.evaluation.bootstrap import save_matches
from detlab.evaluation.predictions import write_predictions
from detlab.evaluation.scores import score
from detlab.evaluation.thresholds import find_thresholds
from detlab.runs import RunFolder
from detlab.training.config import TrainConfig
from detlab.training.hardware import autocast_type
from detlab.training.pacing import Pacing, step_ended
from detlab.training.tracking import Tracker
from detlab.weights.checkpoint import Checkpoint

log = logging.getLogger(__name__)


class Checkpointing(Callback):
    def __init__(
        self,
        pacing: Pacing,
        tracker: Tracker,
        run: RunFolder,
        config: TrainConfig,
        architecture: dict[str, Any],
    ) -> None:
        self.pacing, self.module, self.tracker = pacing, pacing.module, tracker
        self.run, self.config, self.architecture = run, config, architecture
        # From best.ckpt itself, which may be newer than last.ckpt if the run was killed between the two.
        resumed = self.module.progress.step > 0 and run.best.exists()
        self.best = Checkpoint.load(run.best).scores[config.metric] if resumed else None

    def on_train_batch_end(
        self, trainer: Trainer, _: Any, outputs: Any, batch: Any, batch_index: int
    ) -> None:
        due = self.pacing.interrupted_by or self.module.progress.save_due()
        if trainer.is_global_zero and step_ended(trainer, batch_index) and due:
            self._save_last(self._checkpoint({}))

    def on_validation_end(self, trainer: Trainer, _: Any) -> None:
        if not trainer.is_global_zero:
            return
        predictions, truth, config = self.module.predictions, self.module.data.val, self.config
        if predictions is None:
            self._save_last(self._checkpoint({}))
            return
        proposals = not self.module.detector.has_classes
        scores = score(
            truth, predictions, max_dets=config.max_dets, backend=config.backend, proposals=proposals
        )
        thresholds = {} if proposals else find_thresholds(truth, predictions, config.max_dets)
        checkpoint = self._checkpoint(
            scores.as_dict() | {"pr_curves": scores.pr_curves, "thresholds": thresholds}
        )
        self.tracker.log(self.module, {f"val/{name}": value for name, value in scores.metrics.items()})
        value = scores.metrics[config.metric]
        # On a tie the later weights win, having learned more.
        improved = self.best is None or value >= self.best
        if improved:
            self.best = value
            checkpoint.save(self.run.best)
            write_predictions(self.run.predictions, predictions, truth, proposals)
        if improved and not proposals:
            save_matches(self.run.matches, truth, predictions, config.max_dets)
        self.pacing.validation_saved()
        self._save_last(checkpoint)
        self.pacing.validation_saved()
        shown = dict.fromkeys([config.metric, "mAP", "AP50", "mask/mAP", "mask/AP50"])
        figures = "  ".join(f"{name} {scores.metrics[name]:.3f}" for name in shown if name in scores.metrics)
        log.info(
            "Epoch %.4g, %.0f s:  %s%s",
            self.module.epoch,
            self.module.progress.seconds,
            figures,
            "  best" * improved,
        )

    def _checkpoint(self, scores: dict[str, Any]) -> Checkpoint:
        module, classes = self.module, self.module.data.train.classes
        tensors = [t for t in module.detector.state_dict().values() if t.is_floating_point()]
        if tensors and not torch.stack([t.sum() for t in tensors]).isfinite().all():
            raise DetlabError(
                f"The weights are no longer finite at step {module.progress.step}; lower schedule.lr."
            )
        return Checkpoint(
            architecture=self.architecture,
            choices=self.config.choices,
            class_names=list(classes.names),
            class_ids=list(classes.ids),
            data=module.data.settings.as_plain(),
            kept_for_training=torch.from_numpy(module.data.kept_for_training),
            max_dets=self.config.max_dets,
            weights=dict(module.scored_detector.state_dict()),
            averaged=module.average is not None,
            mixed_precision=autocast_type(self.config.trainer) is not None,
            step=module.progress.step,
            epoch=int(module.epoch),
            scores=scores,
        )

    def _save_last(self, checkpoint: Checkpoint) -> None:
        self.pacing.read_clock()
        self.module.progress.saved_at = self.module.progress.seconds
        replace(checkpoint, training=self.module.training_state()).save(self.run.last)
