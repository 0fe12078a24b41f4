"""From a run's config to a LightningModule that is ready to fit: new, or as last.ckpt left it."""

import copy
import logging
import os
from typing import Any

import numpy as np
import torch

from detlab.data.check.boxes import warn_of_labels
from detlab.data.hierarchy import read_parents
from detlab.data.pipeline.augment import Augment
from detlab.datamodules.base import DetectionDataModule
from detlab.errors import DetlabError, MeaninglessCombination, suggest
from detlab.evaluation.scores import metric_names, warn_if_crowded
from detlab.models.backbones.base import Backbone
from detlab.models.detector import Detector
from detlab.models.parts import Architecture, build_detector, with_flat_classes
from detlab.runs import RunFolder
from detlab.training.batch_size import find_batch_size
from detlab.training.compiling import CompiledLoss
from detlab.training.config import TrainConfig, TrainerSettings
from detlab.training.families import MODULES
from detlab.training.finetuning import start_from
from detlab.training.hardware import autocast_type, device_type
from detlab.training.module import DetectionModule, has_weights
from detlab.training.progress import Plan
from detlab.training.recomputing import recompute_backbones
from detlab.training.schedule import Schedule
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.imagenet import fetch_imagenet_weights
from detlab.weights.opening import open_weights

log = logging.getLogger(__name__)

FORWARD_SHARE = 0.4  # of a training step's cost, for an image


def prepare_module(
    config: TrainConfig, architecture: Architecture, run: RunFolder
) -> tuple[DetectionModule, dict[str, dict[str, Any]]]:
    """Also returns the architecture as checkpoints store it, with no setting left that names a file."""
    trial = _trial_detector(config, architecture)
    last = Checkpoint.load(run.last) if run.last.exists() else None
    source = open_weights(config.weights) if config.weights and not last else None
    data = _checked_data(config, trial, (last or source) if config.weights else None)
    del trial
    architecture = {kind: dict(part) for kind, part in architecture.items()}
    if isinstance(path := architecture["loss"].get("hierarchy"), str):
        parents = last.architecture["loss"]["hierarchy"] if last else read_parents(path, data.train.classes)
        architecture["loss"]["hierarchy"] = parents
    elif (
        "hierarchy" in architecture["loss"]
        and (earlier := last or source)
        and earlier.classes == data.train.classes
    ):
        architecture["loss"]["hierarchy"] = earlier.architecture["loss"].get("hierarchy")
    torch.manual_seed(config.seed)
    fetch = None if last or source else fetch_imagenet_weights
    detector = build_detector(architecture, len(data.train.classes), fetch)
    detector.max_dets = config.max_dets
    data.find_proposals(detector, has_weights(detector), config.trainer.devices)
    if config.finds_batch_size:
        data.use_batch_size(last.data["batch_size"] if last else _found_batch_size(config, detector, data))
    module = MODULES[detector.family](detector, data, config.schedule, _plan(config, data, detector.rounds))
    if last:
        if not last.training or last.training["train_fingerprint"] != data.train.fingerprint():
            raise DetlabError(f"The training data has changed since {run.last} was saved; start a new run.")
        if last.training["val_fingerprint"] != data.val.fingerprint():
            raise DetlabError(f"The validation data has changed since {run.last} was saved; start a new run.")
        module.restore(last)
        log.info("Resuming at step %d.", module.progress.step)
    elif source:
        start_from(source, module, config, architecture)
    elif [part for part in detector.modules() if isinstance(part, Backbone) and not part.pretrained]:
        log.info("The backbone starts from random weights.")
    _tune_step(module, config.trainer)  # after the moving average has taken its copy
    return module, architecture


def _found_batch_size(config: TrainConfig, detector: Detector, data: DetectionDataModule) -> int:
    settings, trial = config.trainer, copy.deepcopy(detector)
    if settings.activation_checkpointing:
        recompute_backbones(trial)
    device = torch.device(device_type(settings), int(os.environ.get("LOCAL_RANK", 0)))
    size = find_batch_size(trial, data, device, autocast_type(settings), settings.passes)
    log.info("The batch size is %d.", size)
    return size


def _tune_step(module: DetectionModule, settings: TrainerSettings) -> None:
    if settings.activation_checkpointing:
        recompute_backbones(module.detector)
    if settings.compile:
        # A CUDA graph overwrites its gradients, which accumulation still needs.
        graphs = device_type(settings) == "cuda" and settings.passes == 1
        module.loss = CompiledLoss(module.detector, mode="reduce-overhead" if graphs else None)


def _trial_detector(config: TrainConfig, architecture: Architecture) -> Detector:
    """Built so that parts that don't fit are refused before a large dataset or any weights are read."""
    trial = build_detector(with_flat_classes(architecture), num_classes=2)
    if trial.rounds:
        _refuse_what_only_networks_use(config)
    elif config.choices.get("schedule") == "none":
        raise MeaninglessCombination(
            "This model learns by gradients, and can't do with schedule=none; choose another."
        )
    if config.trainer.compile and not trial.static_methods:
        raise MeaninglessCombination(
            f"model={config.choices['model']} has no part that can be compiled; leave out trainer.compile."
        )
    if config.trainer.activation_checkpointing and not recompute_backbones(trial):
        raise MeaninglessCombination(
            "This model's backbone has no blocks that learn; leave out trainer.activation_checkpointing."
        )
    if config.class_map and not config.weights:
        raise DetlabError("class_map only affects weights=; leave it out.")
    if config.data.labelled_images and not trial.learns_image_labels:
        raise MeaninglessCombination(
            f"model={config.choices['model']} can't learn from images without boxes; choose model=yolo9000, "
            "or leave out data.labelled_images."
        )
    return trial


def _refuse_what_only_networks_use(config: TrainConfig) -> None:
    settings = config.trainer
    useless = {
        "weights=": bool(config.weights),
        "several devices": settings.devices * settings.num_nodes > 1,
        "a GPU or mixed precision": device_type(settings) != "cpu" or autocast_type(settings) is not None,
        "trainer.accumulate_grad_batches": settings.accumulate_grad_batches > 1,
        "a schedule": config.schedule != Schedule(),
        "any augmentation but flips": config.augment != Augment(flip=config.augment.flip),
    }
    if unused := next((name for name, given in useless.items() if given), None):
        raise MeaninglessCombination(
            f"model={config.choices['model']} is fitted in rounds on one CPU, "
            f"and has no use for {unused}; leave that out."
        )


def _checked_data(config: TrainConfig, detector: Detector, start: Checkpoint | None) -> DetectionDataModule:
    data = DetectionDataModule(config.augment, config.seed, **config.data.model_dump())
    data.read_splits(start.kept_for_training.numpy() if start else None)
    if detector.predicts_masks:
        data.ask_for_masks()
    _describe(data)
    warn_of_labels(data.train, data.val, data.settings.resize_rule)
    warn_if_crowded(data.val, config.max_dets)
    if detector.most_objects:
        _warn_if_too_few_queries(data, detector.most_objects)
    metrics = metric_names(
        data.val, config.max_dets, detector.predicts_masks, proposals=not detector.has_classes
    )
    if not metrics:
        raise DetlabError("The validation split has no objects to score; choose another with data.val.")
    if config.metric not in metrics:
        raise DetlabError(
            f"metric={config.metric} is not defined for this run; {suggest(config.metric, metrics)}"
        )
    return data


def _warn_if_too_few_queries(data: DetectionDataModule, queries: int) -> None:
    counts = np.concatenate([np.bincount(t.image_of_each_object()[~t.crowd]) for t in (data.train, data.val)])
    if crowded := int((counts > queries).sum()):
        log.warning(
            "%d images hold more objects than the model's %d queries, and those left over are neither learned "
            "nor found; set model.queries=%d or more.",
            *(crowded, queries, counts.max()),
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


def _plan(config: TrainConfig, data: DetectionDataModule, rounds: int | None) -> Plan:
    settings, per_epoch = config.trainer, 1 if rounds else data.order.steps_per_epoch
    lengths = [length for length in (settings.max_steps, (settings.max_epochs or 0) * per_epoch) if length]
    if not lengths and rounds:
        lengths = [rounds]
    elif not lengths and not config.time:
        suggested = config.data.epochs if config.schedule.epochs == "auto" else None
        lengths = [(suggested or config.schedule.epochs_for(len(data.train))) * per_epoch]
    validation = FORWARD_SHARE * len(data.val) / data.settings.batch_size
    return Plan(
        min(lengths, default=None), config.time, per_epoch, settings.check_val_every_n_epoch, validation
    )
