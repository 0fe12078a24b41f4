"""Scoring a checkpoint, by the very path that validation takes during training."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from detlab.data.class_map import ClassMap
from detlab.data.dataset import open_dataset
from detlab.data.settings import DataSettings
from detlab.data.split_names import ALL
from detlab.data.splits import unseen_part
from detlab.datamodules.base import DetectionDataModule
from detlab.errors import DetlabError
from detlab.evaluation.predictions import write_predictions
from detlab.inference.searcher import Searcher
from detlab.inference.views import Search
from detlab.models.detector import Detector
from detlab.ops.fast_path import fast_path
from detlab.ops.tuning import tune_process
from detlab.reports.scoring import EvalConfig, describe_split, score_and_report
from detlab.runs import RunFolder
from detlab.structures import Batch, Detections
from detlab.training.config import Hardware
from detlab.training.hardware import autocast_type, build_trainer, cores_shared, device_type
from detlab.training.module import ValidationModule
from detlab.weights.opening import open_weights

# The settings that belong to the model, and so hold on any dataset.
MODEL_BOUND = ("size", "resize", "max_size", "convention", "pixel_range", "classes", "split_seed")
TRAINING_ONLY = (
    "batch_size",
    "repeat_threshold",
    "epochs",
    "limit_train",
    "labelled_images",
    "labelled_ratio",
)


class SearchModule(ValidationModule):
    """Tiles, mirror images and other scales are made from the original images, as in prediction."""

    def __init__(
        self,
        detector: Detector,
        data: DetectionDataModule,
        labels: Sequence[int | None],
        search: Search,
        half: torch.dtype | None,
    ) -> None:
        super().__init__(detector, data, labels)
        self.search, self.half_type = search, half

    def detect(self, batch: Batch) -> list[Detections]:
        searcher = Searcher(
            self.detector, self.data.settings.resize_rule, self.device, self.half_type, self.search
        )
        scales = batch.sizes.cpu() / torch.from_numpy(self.data.val.sizes[list(batch.rows)]).double()
        return [
            replace(found, boxes=found.boxes * scale.flip(0).repeat(2)).to(self.device)
            for (_, found), scale in zip(
                searcher.each(batch.rows, self.data.val.images.read), scales, strict=True
            )
        ]


def evaluate_weights(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    """Rank 0 alone writes to `run`, and returns the results."""
    config = EvalConfig.parse(values)
    if config.predictions or not config.weights:
        raise DetlabError("weights= and predictions= are two things to score; give one of them.")
    if config.ignore_unknown:
        raise DetlabError("ignore_unknown only affects a file of predictions; leave it out.")
    search = Search.parse({key: values[key] for key in Search.model_fields})
    checkpoint = open_weights(config.weights)
    if "format" not in checkpoint.data and not config.data:
        raise DetlabError(f"{config.weights} comes with no dataset; add data.root=PATH.")
    # Weights that were scored in float32 are scored so again, on any device.
    detector = checkpoint.detector()
    usual = {"precision": "auto" if checkpoint.mixed_precision else 32}
    hardware = Hardware.parse(
        usual | ({"accelerator": "cpu"} if detector.cpu_only else {}) | config.trainer, "trainer"
    )
    if detector.cpu_only and device_type(hardware) != "cpu":
        raise DetlabError("This model runs on the CPU alone; leave trainer.accelerator out.")
    trainer = build_trainer(hardware)
    data = DetectionDataModule(**_data_settings(checkpoint.data, config.data))
    detector.max_dets = max_dets = config.max_dets or checkpoint.max_dets
    config = config.model_copy(update={"proposals": config.proposals or not detector.has_classes})
    classes = (
        ClassMap(checkpoint.classes, config.class_map, checkpoint.published) if detector.has_classes else None
    )
    data.read_val(classes, lambda whole: unseen_part(whole, checkpoint.kept_for_training.numpy()))
    labels = classes.labels(data.val.classes) if classes else ()
    if search.is_plain:
        data.find_proposals(detector, training=False, devices=hardware.devices)
        module = ValidationModule(detector, data, labels)
    else:
        module = SearchModule(detector, data, labels, search, autocast_type(hardware))

    tune_process()
    with fast_path(hardware.fast_path), cores_shared(trainer):
        trainer.validate(module, data, verbose=False)
    if not trainer.is_global_zero:
        return {}
    assert module.predictions is not None
    write_predictions(run.predictions, module.predictions, data.val, not detector.has_classes)
    results = (
        score_and_report(data.val, module.predictions, config, max_dets, run) if data.val.labelled else {}
    )
    return results | {"dataset": {"val": describe_split(data.val, data.settings.limit_val)}}


def _data_settings(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    if useless := [key for key in given if key in TRAINING_ONLY]:
        raise DetlabError(f"data.{useless[0]} only affects training; leave it out.")
    same_format = "format" in stored and given.get("format", "auto") in ("auto", stored["format"])
    same_place = same_format and all(
        _same_path(given[key], stored[key]) for key in ("root", "annotations") if key in given
    )
    kept = dict(stored) if same_place else {key: stored[key] for key in MODEL_BOUND if key in stored}
    if same_format and not same_place:
        if "root" not in given:  # other labels for the same images
            kept |= {key: stored[key] for key in ("root", "images")}
        # In a copy of a dataset that was trained on as trainval, the usual validation split has been seen.
        names = {key: stored[key] for key in ("train", "val") if stored[key] not in (None, ALL)}
        if names and _has_splits(kept | names | given):
            kept |= names
    if "val" in given:
        kept["limit_val"] = None
    if "resize" in given:
        kept["max_size"] = None
    if same_place:
        given = given | {"format": stored["format"]}
    return kept | {"workers": "auto"} | given


def _same_path(given: str | None, stored: str | None) -> bool:
    return given == stored or bool(given and stored and Path(given).resolve() == Path(stored).resolve())


def _has_splits(settings: dict[str, Any]) -> bool:
    try:
        dataset = open_dataset(DataSettings.parse(settings, "data"))
        return bool(dataset.val_names())
    except DetlabError:
        return False
