"""Tiny YOLOs, and outputs set by hand, so that a loss can be worked out on paper."""

import torch

from detlab.models.parts import build_detector
from tests.helpers import composed

MODELS = ["yolov1", "fast_yolo", "yolov2", "yolo9000", "yolov3", "yolov5"]
NARROW = ("backbone=cspdarknet", "backbone.width_multiple=0.06", "model.width=16")


def tiny(model, *overrides, classes=3):
    torch.manual_seed(0)
    head = ["model.convolutions=[32,16]"] if model in MODELS[:2] else []
    words = [f"model={model}", *NARROW, *head, *overrides]
    return build_detector(composed(*words), classes)


def blank_outputs(detector, batch):
    """Outputs whose raw values are all zero, for a test to fill."""
    with torch.no_grad():
        outputs = detector(batch)
    return outputs._replace(
        logits=torch.zeros(outputs.logits.shape),
        offsets=detector.coder.activate(torch.zeros(outputs.offsets.shape)),
        quality=torch.zeros(outputs.quality.shape),
    )


def terms_of(detector, outputs, batch):
    terms = detector.loss_terms(detector.match(outputs, batch.targets), batch)
    return {name: term.item() for name, term in terms.items()}
