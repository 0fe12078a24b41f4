"""A detector's own `predict`, traced for one image of any size."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import onnx
import torch
from torch import Tensor, nn

from detlab.data.pipeline.resize import Resize
from detlab.data.pipeline.samples import Sample, collate
from detlab.inference.export.operators import OPSET, TRANSLATIONS
from detlab.models.detector import Detector
from detlab.structures import BACKGROUND, Batch

OUTPUTS = ("boxes", "scores", "labels", "masks")
TRACED_SIZE = 1536, 2048  # no map may be one cell high or wide, which would be taken for a rule


class _OneImage(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector, self.no_objects = detector, collate([Sample(torch.zeros(1, 1, 3).byte())]).targets

    def forward(self, image: Tensor, size: Tensor) -> list[Tensor]:
        """Padded uint8 [1, H, W, 3] and its size before that [1, 2] -> `OUTPUTS`, each padded to `max_dets`."""
        (found,) = self.detector.predict(Batch(image.permute(0, 3, 1, 2).float(), size, self.no_objects))
        most, outputs = self.detector.max_dets, []
        for name in OUTPUTS:
            if (values := getattr(found, name)) is not None:
                filler = values.new_full((most, *values.shape[1:]), BACKGROUND if name == "labels" else 0)
                outputs.append(torch.cat([values, filler])[:most])
        return outputs


def padding_multiple(detector: Detector, resize: Resize) -> int:
    return 1 if detector.sees_padding else resize.multiple


def traced(detector: Detector, resize: Resize) -> onnx.ModelProto:
    height, width = (resize.size, resize.size) if resize.is_fixed else TRACED_SIZE
    sides = {} if resize.is_fixed else dict.fromkeys((1, 2), torch.export.Dim.DYNAMIC)
    example = torch.zeros(1, height, width, 3, dtype=torch.uint8), torch.tensor([[height, width]])
    with _symbolic_lengths(), quietly(), torch.no_grad():
        program = torch.onnx.export(
            _OneImage(detector).eval().requires_grad_(False),
            example,
            input_names=["image", "size"],
            output_names=[f"one_{name}" for name in OUTPUTS[: 3 + detector.predicts_masks]],
            opset_version=OPSET,
            dynamic_shapes=(sides, {}),
            custom_translation_table=TRANSLATIONS,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


@contextmanager
def _symbolic_lengths() -> Iterator[None]:
    """`len` must return a plain integer, and so would freeze a tensor's length at that of the example."""

    def length(values: Any) -> Any:
        return values.shape[0] if isinstance(values, Tensor) else len(values)

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith(("detlab.models", "detlab.ops", "detlab.structures")):
                stack.enter_context(patch.object(module, "len", length, create=True))
        yield


@contextmanager
def quietly() -> Iterator[None]:
    """The libraries' remarks concern our code, and the export is checked afterwards."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
