"""One training run, from its config to its results."""

import logging
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, Trainer

from detlab.data.check.boxes import warn_of_labels
from detlab.datamodules.base import DetectionDataModule, split_batch
from detlab.errors import DetlabError, Interrupted, MeaninglessCombination, suggest
from detlab.evaluation.predictions import read_predictions
from detlab.evaluation.scores import metric_names, warn_if_crowded
from detlab.inference.measure import measure_cost
from detlab.models.parts import BUILT_IN, build_detector, complete_architecture
from detlab.ops.fast_path import fast_path
from detlab.ops.tuning import tune_process
from detlab.reports.curves import draw_curves
from detlab.reports.samples import draw_samples, sample_rows
from detlab.reports.scoring import describe_split
from detlab.runs import RunFolder
from detlab.training.checkpointing import Checkpointing
from detlab.training.config import TrainConfig
from detlab.training.families import MODULES
from detlab.training.hardware import autocast_type, build_trainer, cores_shared, device_type
from detlab.training.loss_monitor import LossMonitor
from detlab.training.module import DetectionModule
from detlab.training.pacing import Pacing
from detlab.training.progress import Plan
from detlab.training.progress_bar import ProgressBar
from detlab.training.ranks import wait_for_ranks
from detlab.training.stopping import listening
from detlab.training.tracking import Tracker
from detlab.training.wandb_run import log_results, wandb_run
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.imagenet import fetch_imagenet_weights

log = logging.getLogger(__name__)

SAMPLES = 8
FORWARD_SHARE = 0.4  # of a training step's cost, for an image


def train(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """Train in this process, as one rank of the job, going on from last.ckpt if the folder has one.

    Rank 0 alone writes to `run`, and returns the results.
    """
    config = TrainConfig.parse(values)
    architecture = complete_architecture({kind: getattr(config, kind) for kind in BUILT_IN})
    trainer = _trainer(config, architecture)
    tune_process()
    module = _module(config, architecture, run)

    columns = _config_columns(config, architecture, module.data)
    tracking = wandb_run(config.logger, run, columns) if trainer.is_global_zero else nullcontext()
    with fast_path(config.trainer.fast_path), tracking as wandb:
        tracker = Tracker(run if trainer.is_global_zero else None, wandb, module.progress.step)
        pacing, losses = Pacing(module), LossMonitor(module, tracker, config.trainer.log_every_n_steps)
        callbacks: list[Callback] = [
            pacing,
            losses,
            Checkpointing(pacing, tracker, run, config, architecture),
        ]
        trainer.callbacks += [*callbacks, *([ProgressBar(module, losses)] if trainer.is_global_zero else [])]
        _fit(trainer, module, pacing)
        if not trainer.is_global_zero:
            return {}
        results = _results(config, module, trainer.strategy.root_device, run)
        if wandb:
            log_results(wandb, results, run, config.logger.images)
    del results["pr_curves"]
    return results


def _trainer(config: TrainConfig, architecture: dict[str, Any]) -> Trainer:
    settings = config.trainer
    ranks = settings.devices * settings.num_nodes
    split_batch(config.data.batch_size, ranks, settings.accumulate_grad_batches)
    synchronised = architecture["backbone"].get("norm") == "sync" and ranks > 1
    if synchronised and device_type(settings) == "cpu":
        raise MeaninglessCombination(
            "backbone.norm=sync needs GPUs; on several CPU ranks choose batch or group."
        )
    return build_trainer(
        settings,
        sync_batchnorm=synchronised,
        accumulate_grad_batches=settings.accumulate_grad_batches,
        # The data is one endless stream; `Pacing` says when to validate and when to stop.
        max_epochs=-1,
        check_val_every_n_epoch=None,
        val_check_interval=settings.accumulate_grad_batches,
    )


def _module(config: TrainConfig, architecture: dict[str, Any], run: RunFolder) -> DetectionModule:
    last = Checkpoint.load(run.last) if run.last.exists() else None
    data = DetectionDataModule(config.augment, config.seed, **config.data.model_dump())
    data.read_splits()
    _describe(data)
    warn_of_labels(data.train, data.val, data.settings.resize_rule)
    warn_if_crowded(data.val, config.max_dets)
    metrics = [name for name in metric_names(data.val, config.max_dets) if not name.startswith("mask/")]
    if not metrics:
        raise DetlabError("The validation split has no objects to score; choose another with data.val.")
    if config.metric not in metrics:
        raise DetlabError(
            f"metric={config.metric} is not defined for this run; {suggest(config.metric, metrics)}"
        )

    torch.manual_seed(config.seed)
    detector = build_detector(architecture, len(data.train.classes), None if last else fetch_imagenet_weights)
    detector.max_dets = config.max_dets
    if not last and not architecture["backbone"].get("pretrained", False):
        log.info("The backbone starts from random weights.")
    module = MODULES[detector.family](detector, data, config.schedule, _plan(config, data))
    if last:
        if not last.training or last.training["train_fingerprint"] != data.train.fingerprint():
            raise DetlabError(f"The training data has changed since {run.last} was saved; start a new run.")
        module.restore(last)
        module.progress.done = module.progress.share_done(module.plan)
        log.info("Resuming at step %d.", module.progress.step)
    return module


def _plan(config: TrainConfig, data: DetectionDataModule) -> Plan:
    settings, per_epoch = config.trainer, data.order.steps_per_epoch
    lengths = [length for length in (settings.max_steps, (settings.max_epochs or 0) * per_epoch) if length]
    if not lengths and not config.time:
        suggested = config.data.epochs if config.schedule.epochs == "auto" else None
        lengths = [(suggested or config.schedule.epochs_for(len(data.train))) * per_epoch]
    validation = FORWARD_SHARE * len(data.val) / config.data.batch_size
    return Plan(
        min(lengths, default=None), config.time, per_epoch, settings.check_val_every_n_epoch, validation
    )


def _describe(data: DetectionDataModule) -> None:
    for name, table in (("Training", data.train), ("Validation", data.val)):
        counts = np.bincount(table.labels, minlength=len(table.classes))
        listed = [
            f"{table.classes.names[label]} {counts[label]}" for label in np.argsort(-counts, kind="stable")
        ]
        shown = ", ".join(listed if len(listed) <= 20 else [*listed[:15], "...", *listed[-5:]])
        empty = int((np.diff(table.offsets) == 0).sum())
        log.info(
            "%s: %d images (%d without objects), %d boxes: %s.", name, len(table), empty, counts.sum(), shown
        )


def _config_columns(
    config: TrainConfig, architecture: dict[str, Any], data: DetectionDataModule
) -> dict[str, Any]:
    """The values in effect, as W&B shows them."""
    choices = config.choices | {"data": data.settings.format}
    return config.model_dump(mode="json", exclude={"command", "logger"}) | architecture | {"choices": choices}


def _fit(trainer: Trainer, module: DetectionModule, pacing: Pacing) -> None:
    with listening(at_once=False), cores_shared(trainer):
        if module.progress.validation_pending:  # the run was interrupted before or during one
            trainer.validate(module, module.data, verbose=False)
        if module.progress.done < 1 and not pacing.interrupted_by:
            trainer.fit(module, module.data)
        wait_for_ranks()  # a launcher ends the job when one rank exits, and rank 0 may still be saving
    if pacing.interrupted_by and (module.progress.done < 1 or module.progress.validation_pending):
        raise Interrupted(pacing.interrupted_by, {"train_seconds": module.progress.seconds})


def _results(
    config: TrainConfig, module: DetectionModule, device: torch.device, run: RunFolder
) -> dict[str, Any]:
    """The figures of the best checkpoint, read back from disk, with its pictures."""
    best, data = Checkpoint.load(run.best), module.data
    rows = sample_rows(data.val, SAMPLES)
    run.samples.mkdir(exist_ok=True)
    for row, picture in zip(
        rows, draw_samples(data.val, read_predictions(run.predictions, data.val), rows), strict=True
    ):
        picture.save(run.samples / f"{row}.jpg", quality=90)
    draw_curves(run.read_history(), config.metric, run.curves)
    cost = measure_cost(
        best.detector(), data.val, data.settings.resize_rule, device, autocast_type(config.trainer)
    )
    return {
        "choices": config.choices | {"data": data.settings.format},
        "seed": config.seed,
        "metric": config.metric,
        "train_seconds": module.progress.seconds,
        "steps": module.progress.step,
        "epochs": module.epoch,
        "best_step": best.step,
        "best_epoch": best.epoch,
        **best.scores,
        **cost,
        "dataset": {
            "train": describe_split(data.train, data.settings.limit_train),
            "val": describe_split(data.val, data.settings.limit_val),
        },
    }
