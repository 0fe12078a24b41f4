"""What a finished run reports: the figures of its best checkpoint, read back from disk, and its pictures."""

from typing import Any

import torch

from detlab.data.table import Annotations
from detlab.evaluation.predictions import Predictions, read_predictions
from detlab.inference.measure import measure_cost
from detlab.models.classical.engine import SlidingDetector
from detlab.reports.curves import draw_curves
from detlab.reports.learned import Tile, draw_learned
from detlab.reports.samples import draw_proposals, draw_samples, sample_rows
from detlab.reports.scoring import describe_split
from detlab.runs import RunFolder
from detlab.training.config import TrainConfig
from detlab.training.hardware import autocast_type
from detlab.training.module import DetectionModule
from detlab.weights.checkpoint import Checkpoint

SAMPLES = 8


def final_results(
    config: TrainConfig, module: DetectionModule, device: torch.device, run: RunFolder
) -> dict[str, Any]:
    best, data = Checkpoint.load(run.best), module.data
    latest = module.predictions if best.step == module.progress.step else None
    _save_samples(data.val, latest, run, proposals=not module.detector.has_classes)
    draw_curves(run.read_history(), config.metric, run.curves)
    detector = best.detector()
    if isinstance(detector, SlidingDetector):
        _save_learned(detector, best.class_names, run)
    cost = measure_cost(detector, data.val, data.settings.resize_rule, device, autocast_type(config.trainer))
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
        "thresholds": best.scores.get("thresholds", {}).get("best_f1", {}),
        **cost,
        "dataset": {
            "train": describe_split(data.train, data.settings.limit_train),
            "val": describe_split(data.val, data.settings.limit_val),
        },
    }


def _save_learned(detector: SlidingDetector, names: list[str], run: RunFolder) -> None:
    tiles = [
        Tile(f"{names[label]}: {title}", pixels.numpy(), [] if boxes is None else boxes.tolist())
        for label, title, pixels, boxes in detector.pictures()
    ]
    draw_learned(tiles, run.learned)


def _save_samples(
    truth: Annotations, predictions: Predictions | None, run: RunFolder, proposals: bool
) -> None:
    rows = sample_rows(truth, SAMPLES)
    predictions = predictions or read_predictions(run.predictions, truth, proposals=proposals)
    pictures = (draw_proposals if proposals else draw_samples)(truth, predictions, rows)
    run.samples.mkdir(exist_ok=True)
    for row, picture in zip(rows, pictures, strict=True):
        picture.save(run.samples / f"{row}.jpg", quality=90)
