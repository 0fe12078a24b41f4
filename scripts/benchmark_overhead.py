"""The share of a run's `train_seconds` that goes to Lightning, logging, the moving average, scoring and checkpoints.

    python scripts/benchmark_overhead.py data.root=PATH [KEY=VALUE ...]

It is whatever is left after loading, the network's passes and the optimiser. The run is RetinaNet on ResNet-18 at
320 px for five minutes, with W&B offline.
"""

import json
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import wraps
from pathlib import Path

import torch

from detlab.cli.main import main
from detlab.data.pipeline.batches import TrainingBatches, ValidationBatches
from detlab.models.dense.detector import DenseDetector
from detlab.training import module

WORK = {
    "loading": [(TrainingBatches, "__getitem__"), (ValidationBatches, "__getitem__")],
    "forward": [(DenseDetector, "loss")],
    "backward": [(torch.Tensor, "backward")],
    "optimiser": [(torch, "_fused_adamw_"), (module, "guard_step")],
    "validation": [(module.ValidationModule, "detect")],
}
seconds: Counter[str] = Counter()


def timed(name, function):
    @wraps(function)
    def wrapper(*arguments, **options):
        start = time.perf_counter()
        try:
            return function(*arguments, **options)
        finally:
            seconds[name] += time.perf_counter() - start

    return wrapper


if __name__ == "__main__":
    os.environ["WANDB_MODE"] = "offline"
    for name, places in WORK.items():
        for owner, attribute in places:
            setattr(owner, attribute, timed(name, getattr(owner, attribute)))
    with tempfile.TemporaryDirectory() as folder:
        words = "backbone=resnet18", "data.size=320", "time=5m", "trainer.accelerator=cpu", "data.workers=0"
        with suppress(SystemExit):
            main(["train", *words, f"hydra.run.dir='{folder}'", *sys.argv[1:]])
        total = json.loads(Path(folder, "results.json").read_text())["train_seconds"]
    for name, spent in [*seconds.items(), ("overhead", total - seconds.total())]:
        print(f"{name:11}{spent:7.1f} s {spent / total:6.1%}")
