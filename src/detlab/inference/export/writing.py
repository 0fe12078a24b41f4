"""A checkpoint as one file, with all that a program needs to use it."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from detlab import __version__
from detlab.errors import DetlabError
from detlab.files import write_json
from detlab.inference.predictor import PredictorSettings, thresholds_for
from detlab.inference.searcher import Pixels
from detlab.models.detector import Detector
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.exported import FILES, FORMAT_VERSION, METADATA_KEY, ORIGIN, Exported, library

INPUT_KEYS = ("size", "resize", "max_size", "convention", "pixel_range", "classes")
ANY_LENGTH = 2**16


def require_exportable(checkpoint: Checkpoint, detector: Detector) -> None:
    name = checkpoint.choices["model"]
    if isinstance(checkpoint, Exported):
        raise DetlabError("These weights are an export already; give the run that they came from.")
    if detector.slow_proposals():
        raise DetlabError(
            f"model={name} finds its proposals outside the network, and so cannot be exported; "
            "use detlab.load, or a model with proposals=rpn."
        )
    if detector.rounds:
        raise DetlabError(f"model={name} is no neural network, and so cannot be exported; use detlab.load.")


def write_export(
    checkpoint: Checkpoint,
    detector: Detector,
    folder: Path,
    form: str,
    facts: dict[str, Any],
    calibration: Sequence[Pixels] = (),
) -> Path:
    """In INT8 if there are `calibration` images, which are resized already. `facts` join the metadata."""
    runtime, _ = library("openvino" if form == "openvino" else "onnxruntime"), library("onnxscript")
    from detlab.inference.export.batching import for_batches
    from detlab.inference.export.quantising import quantised
    from detlab.inference.export.tracing import padding_multiple, traced

    resize, path = checkpoint.resize, folder / FILES[form]
    try:
        one, multiple = traced(detector, resize), padding_multiple(detector, resize)
    except torch.onnx.OnnxExporterError as error:
        raise DetlabError(
            "A part of this model has no form in ONNX, and --debug shows which; choose another, or use detlab.load."
        ) from error
    if calibration:
        one = quantised(one, calibration, multiple, outputs_too=form == "onnx")
    model = for_batches(one, multiple, resize.size if resize.mode == "stretch" else None)
    about = _about(checkpoint, detector) | facts | {"int8": bool(calibration), "runtime": form}
    if form == "onnx":
        model.metadata_props.add(key=METADATA_KEY, value=json.dumps(about))
        path.write_bytes(model.SerializeToString())
    else:
        converted = runtime.Core().read_model(model.SerializeToString())
        converted.set_rt_info(json.dumps(about), METADATA_KEY)
        runtime.save_model(converted, path, compress_to_fp16=False)
    origin = {
        "id": about["id"],
        "data": checkpoint.data,
        "kept_for_training": checkpoint.kept_for_training.tolist(),
    }
    write_json(folder / ORIGIN, origin)
    return path


def _about(checkpoint: Checkpoint, detector: Detector) -> dict[str, Any]:
    resize, names = checkpoint.resize, checkpoint.class_names if detector.has_classes else ["object"]
    longest = resize.max_size or ANY_LENGTH if resize.mode == "shortest" else resize.size
    return {
        "format_version": FORMAT_VERSION,
        "detlab": __version__,
        "id": secrets.token_hex(8),
        "class_names": names,
        "class_ids": checkpoint.class_ids if detector.has_classes else names,
        "thresholds": thresholds_for(checkpoint, names, PredictorSettings(), detector.has_classes).tolist(),
        "resize": {"longest": longest, "shortest": resize.size, "stretch": resize.mode == "stretch"},
        "largest_input": resize.size if resize.is_fixed else None,
        "max_dets": detector.max_dets,
        "score_threshold": detector.score_threshold,
        "has_classes": detector.has_classes,
        "masks": detector.predicts_masks,
        "published": checkpoint.published,
        "choices": checkpoint.choices,
        "input": {key: checkpoint.data[key] for key in INPUT_KEYS if key in checkpoint.data},
        "validation": checkpoint.scores.get("thresholds", {}),
    }
