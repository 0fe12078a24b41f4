"""An exported model as a checkpoint and a detector, so that it is scored and used like any other."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from detlab.errors import DetlabError, missing_extra
from detlab.models.detector import Detector
from detlab.structures import BACKGROUND, Batch, Detections
from detlab.weights.checkpoint import Checkpoint

FORMAT_VERSION = 1
METADATA_KEY = "detlab"
FILES = {"onnx": "model.onnx", "openvino": "model.xml"}
ORIGIN = "origin.json"
"""Beside an export, what would be a leak inside it: where its dataset lies, and which images it learned from."""

type Run = Callable[[NDArray[np.uint8]], Sequence[NDArray[Any]]]


def library(name: str) -> Any:
    """onnxruntime or openvino, which then report nothing to their makers."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return import_module(name)
    except ImportError as error:
        raise missing_extra("This format", "openvino" if name == "openvino" else "onnx") from error


def export_in(path: Path) -> Path | None:
    """The exported model that `path` is, or that the folder holds."""
    if path.is_dir():
        return next((path / name for name in FILES.values() if (path / name).is_file()), None)
    return path if path.suffix.lower() in (".onnx", ".xml") and path.is_file() else None


class ExportedDetector(Detector):
    family = "exported"
    cpu_only = True

    def __init__(self, run: Run, about: dict[str, Any]) -> None:
        super().__init__()
        self.run, self.about = run, about
        self.max_dets, self.score_threshold = about["max_dets"], about["score_threshold"]
        vars(self).update(has_classes=about["has_classes"], predicts_masks=about["masks"])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError("An export holds no loss.")

    def predict(self, batch: Batch) -> list[Detections]:
        detections = []
        for image, (height, width) in zip(batch.images, batch.sizes.tolist(), strict=True):
            if max(height, width) > (self.about["largest_input"] or np.inf) or (
                self.about["resize"]["stretch"] and min(height, width) != self.about["largest_input"]
            ):
                raise DetlabError(
                    f"This export takes a size of {self.about['largest_input']} alone; leave scales and data.size out."
                )
            pixels = np.ascontiguousarray(image[None, :, :height, :width].permute(0, 2, 3, 1).numpy())
            found = Detections(*(torch.tensor(values[0, : self.max_dets]) for values in self.run(pixels)))
            detections.append(found.at(found.labels != BACKGROUND))
        return detections


@dataclass(frozen=True, kw_only=True)
class Exported(Checkpoint):
    run: Run
    about: dict[str, Any]

    @classmethod
    def open(cls, path: Path) -> Self:
        start = _openvino if path.suffix.lower() == ".xml" else _onnx_runtime
        try:
            run, text = start(path)
        except DetlabError:
            raise
        except Exception as error:  # each runtime has errors of its own
            raise DetlabError(
                f"{path} is damaged, incomplete or no export of detlab's; export it again."
            ) from error
        about, origin = json.loads(text), {}
        if about["format_version"] > FORMAT_VERSION:
            raise DetlabError(
                f"{path} was written by a later detlab ({about['detlab']}); upgrade to open it."
            )
        with suppress(OSError, ValueError):
            origin = json.loads(path.with_name(ORIGIN).read_bytes())
        origin = origin if origin.get("id") == about["id"] else {}
        return cls(
            architecture={},
            choices=about["choices"],
            class_names=about["class_names"],
            class_ids=about["class_ids"],
            data=origin.get("data", about["input"]),
            kept_for_training=torch.tensor(origin.get("kept_for_training", []), dtype=torch.int64),
            max_dets=about["max_dets"],
            weights={},
            averaged=False,
            mixed_precision=False,
            step=0,
            epoch=0,
            scores={"thresholds": about["validation"]},
            run=run,
            about=about,
        )

    @property
    def published(self) -> bool:
        return bool(self.about["published"])

    def cap(self, asked: int | None, tiled: bool) -> int:
        if asked and asked > self.max_dets and not tiled:
            raise DetlabError(
                f"This export finds at most {self.max_dets} objects; export again with max_dets={asked}."
            )
        return super().cap(asked, tiled)

    def detector(self) -> Detector:
        return ExportedDetector(self.run, self.about)


def _onnx_runtime(path: Path) -> tuple[Run, str]:
    onnxruntime = library("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    # Or its idle threads would keep the cores from decoding and resizing.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda images: session.run(None, {"images": images}), session.get_modelmeta().custom_metadata_map[
        METADATA_KEY
    ]


def _openvino(path: Path) -> tuple[Run, str]:
    core = library("openvino").Core()
    model = core.read_model(path)
    # Left to itself it takes bf16 where there is any, and then rounds the boxes to whole pixels or worse.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    compiled = core.compile_model(model, "CPU", settings | {"ENABLE_HYPER_THREADING": True})
    return lambda images: compiled(images).to_tuple(), model.get_rt_info(METADATA_KEY).astype(str)
