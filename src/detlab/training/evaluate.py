"""Scoring a checkpoint, by the very path that validation takes during training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from detlab.data.class_map import ClassMap
from detlab.data.inheriting import inherited_settings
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

log = logging.getLogger(__name__)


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
    if "format" not in checkpoint.data and not checkpoint.published:
        log.warning(
            "This export has no origin.json beside it, so any images that it learned from are scored too."
        )
    # Weights that were scored in float32 are scored so again, on any device.
    detector = checkpoint.detector()
    usual = {"precision": "auto" if checkpoint.mixed_precision else 32}
    hardware = Hardware.parse(
        usual | ({"accelerator": "cpu"} if detector.cpu_only else {}) | config.trainer, "trainer"
    )
    if detector.cpu_only and device_type(hardware) != "cpu":
        raise DetlabError("This model runs on the CPU alone; leave trainer.accelerator out.")
    trainer = build_trainer(hardware)
    data = DetectionDataModule(**inherited_settings(checkpoint.data, config.data))
    detector.max_dets = max_dets = checkpoint.cap(config.max_dets, tiled=bool(search.tile))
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
