"""`detlab export`: write the file, open it as a user would, and compare it with the original."""

import logging
from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt

from detlab.data.pipeline.samples import resample
from detlab.errors import DetlabError
from detlab.inference.examples import spread_rows, training_images, validation_images
from detlab.inference.export.checking import agreement, other_shapes
from detlab.inference.export.writing import require_exportable, write_export
from detlab.inference.measure import measure_size
from detlab.inference.searcher import Pixels, Searcher
from detlab.ops.tuning import tune_process
from detlab.runs import RunFolder
from detlab.settings import Settings
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.exported import FILES, ORIGIN, Exported
from detlab.weights.opening import open_weights

log = logging.getLogger(__name__)

CHECKED_IMAGES = 6
LEAST_FOUND_AGAIN = 0.9


class ExportConfig(Settings):
    command: Literal["export"]
    choices: dict[str, str]
    weights: str
    format: Literal["onnx", "openvino"]
    int8: bool
    calibration_images: PositiveInt
    max_dets: PositiveInt | None
    data: dict[str, Any]


def export(values: dict[str, Any], run: RunFolder) -> dict[str, Any]:
    config = ExportConfig.parse(values)
    checkpoint = open_weights(config.weights)
    detector = checkpoint.detector().requires_grad_(False)
    require_exportable(checkpoint, detector)
    detector.max_dets = config.max_dets or checkpoint.max_dets
    calibration = _calibration_images(checkpoint, config) if config.int8 else []
    table, _ = validation_images(checkpoint, config.data)
    tune_process()
    original = Searcher(detector, checkpoint.resize, torch.device("cpu"), None)
    log.info("Exporting, which takes a minute or so.")
    images = other_shapes([table.images.read(row) for row in spread_rows(table, CHECKED_IMAGES)])
    try:
        facts = measure_size(original, table)
        path = write_export(checkpoint, detector, run.path, config.format, facts, calibration)
        check = agreement(
            original, replace(original, detector=Exported.open(path).detector()), images, config.int8
        )
        if check.found_again < LEAST_FOUND_AGAIN and not config.int8:
            raise DetlabError(
                f"The export found only {check.found_again:.0%} of the original's detections again, so it was removed; "
                "try the other format, or use detlab.load."
            )
    except BaseException:  # no unchecked file is left
        for name in (*FILES.values(), "model.bin", ORIGIN):
            (run.path / name).unlink(missing_ok=True)
        raise
    if check.found_again < LEAST_FOUND_AGAIN:
        log.warning("INT8 changes many of this model's detections; score it before you use it.")
    return {
        "path": str(path.absolute()),
        "format": config.format,
        "int8": config.int8,
        "check": asdict(check),
    }


def _calibration_images(checkpoint: Checkpoint, config: ExportConfig) -> list[Pixels]:
    table = training_images(checkpoint, config.data)
    sizes = checkpoint.resize(table.sizes).tolist()
    return [
        np.asarray(resample(table.images.read(row, tuple(sizes[row])), *sizes[row]))
        for row in spread_rows(table, config.calibration_images)
    ]
