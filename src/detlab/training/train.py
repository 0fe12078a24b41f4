"""One training run, from its config to its results."""

from contextlib import nullcontext
from typing import Any

from pytorch_lightning import Trainer

from detlab.datamodules.base import DetectionDataModule, split_batch
from detlab.errors import Interrupted, MeaninglessCombination
from detlab.models.parts import BUILT_IN, complete_architecture
from detlab.ops.fast_path import fast_path
from detlab.ops.tuning import tune_process
from detlab.runs import RunFolder
from detlab.training.checkpointing import Checkpointing
from detlab.training.config import TrainConfig
from detlab.training.hardware import build_trainer, cores_shared, device_type
from detlab.training.loss_monitor import LossMonitor
from detlab.training.module import DetectionModule
from detlab.training.pacing import Pacing
from detlab.training.preparation import prepare_module
from detlab.training.progress_bar import ProgressBar
from detlab.training.ranks import wait_for_ranks
from detlab.training.results import final_results
from detlab.training.stopping import listening
from detlab.training.tracking import Tracker
from detlab.training.wandb_run import log_results, wandb_run


def train(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """Train in this process, as one rank of the job, going on from last.ckpt if the folder has one.

    Rank 0 alone writes to `run`, and returns the results.
    """
    config = TrainConfig.parse(values)
    architecture = complete_architecture({kind: getattr(config, kind) for kind in BUILT_IN})
    # Built before the data is read, so that what the hardware can't do is refused at once.
    trainer = _trainer(config, architecture)
    tune_process()
    module, architecture = prepare_module(config, architecture, run)

    columns = _config_columns(config, architecture, module.data)
    tracking = wandb_run(config.logger, run, columns) if trainer.is_global_zero else nullcontext()
    with fast_path(config.trainer.fast_path), tracking as wandb:
        tracker = Tracker(run if trainer.is_global_zero else None, wandb, module.progress.step)
        pacing, losses = Pacing(module), LossMonitor(module, tracker, config.trainer.log_every_n_steps)
        module.callbacks = [pacing, losses, Checkpointing(pacing, tracker, run, config, architecture)]
        if trainer.is_global_zero:
            module.callbacks.append(ProgressBar(module, losses))
        _fit(trainer, module, pacing)
        if not trainer.is_global_zero:
            return {}
        results = final_results(config, module, trainer.strategy.root_device, run)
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


def _config_columns(
    config: TrainConfig, architecture: dict[str, Any], data: DetectionDataModule
) -> dict[str, Any]:
    """The values in effect, as W&B shows them."""
    choices = config.choices | {"data": data.settings.format}
    columns = config.model_dump(mode="json", exclude={"command", "logger"}) | architecture
    columns["data"]["batch_size"] = data.settings.batch_size
    return columns | {"choices": choices}


def _fit(trainer: Trainer, module: DetectionModule, pacing: Pacing) -> None:
    with listening(at_once=False), cores_shared(trainer):
        if module.progress.validation_pending:  # the run was interrupted before or during one
            trainer.validate(module, module.data, verbose=False)
        if module.progress.done < 1 and not pacing.interrupted_by:
            trainer.fit(module, module.data)
        wait_for_ranks()  # a launcher ends the job when one rank exits, and rank 0 may still be saving
    if pacing.interrupted_by and (module.progress.done < 1 or module.progress.validation_pending):
        raise Interrupted(pacing.interrupted_by, {"train_seconds": module.progress.seconds})
