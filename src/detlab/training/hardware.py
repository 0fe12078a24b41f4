"""From the `trainer` settings to a Lightning Trainer, on the devices and in the precision that are there."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning import Trainer
from pytorch_lightning.strategies import DDPStrategy

from detlab.errors import DetlabError
from detlab.ops.tuning import half_precision
from detlab.training.config import Hardware

PRECISIONS = {None: "32-true", torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed"}


def device_type(hardware: Hardware) -> str:
    if hardware.accelerator == "cpu" or (hardware.accelerator == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if hardware.devices > (present := torch.cuda.device_count()):
        raise DetlabError(
            f"trainer.devices={hardware.devices} asks for more GPUs than the {present} that are visible; "
            "lower it, or set trainer.accelerator=cpu."
        )
    return "cuda"


def autocast_type(hardware: Hardware) -> torch.dtype | None:
    device, asked = device_type(hardware), str(hardware.precision).split("-")[0]
    if asked == "16" and device == "cpu":
        raise DetlabError("trainer.precision=16 needs a GPU; on a CPU choose bf16-mixed or 32.")
    return {"auto": half_precision(device), "32": None, "bf16": torch.bfloat16, "16": torch.float16}[asked]


def build_trainer(hardware: Hardware, **options: Any) -> Trainer:
    """With several ranks, their processes are running already and find each other by torchrun's variables."""
    _quieten_lightning()
    several = hardware.devices * hardware.num_nodes > 1
    device = device_type(hardware)
    if device == "cuda" and not hardware.deterministic:
        torch.set_float32_matmul_precision("high")
    trainer = Trainer(
        accelerator=device,
        devices=hardware.devices,
        num_nodes=hardware.num_nodes,
        # Buffers go unshared in training, so validation needs no collective and shards may differ in length.
        strategy=DDPStrategy(broadcast_buffers=False, gradient_as_bucket_view=True) if several else "auto",
        # Named, or Lightning would detect SLURM and act on an allocation that a launcher has shared out already.
        plugins=[TorchElasticEnvironment() if several else LightningEnvironment()],
        precision=PRECISIONS[autocast_type(hardware)],  # type: ignore[arg-type]
        deterministic="warn" if hardware.deterministic else False,
        use_distributed_sampler=False,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        **options,
    )
    # `stopping` and `Pacing` see to signals. Lightning's handler saves nothing, exits with 0 and starts a collective
    # wherever the signal finds it, and its check before each step waits for the device.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
    return trainer


@contextmanager
def cores_shared(trainer: Trainer) -> Iterator[None]:
    """Each rank takes its share of the machine's threads, unless told a number. FPS is taken after, with them all."""
    threads = torch.get_num_threads()
    shared = trainer.num_devices > 1 and "OMP_NUM_THREADS" not in os.environ
    if shared:
        torch.set_num_threads(max(1, threads // trainer.num_devices))
    try:
        yield
    finally:
        if shared:
            torch.set_num_threads(threads)


def _quieten_lightning() -> None:
    """Its tips concern choices that are ours, and that users can't act on."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
        warnings.filterwarnings("ignore", module=name)
