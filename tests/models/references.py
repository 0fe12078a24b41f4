"""Comparing our detectors with torchvision's."""

import torch

from tests.helpers import assert_close


def vary(model, head):
    """Left as they start, the norms would be identities and the scores all alike, and the test would prove little."""
    for name, value in model.state_dict().items():
        if name.endswith(("running_var", "bn1.weight", "bn2.weight", "downsample.1.weight")):
            value.uniform_(0.7, 1.3)
        elif name.endswith("bn3.weight"):
            value.uniform_(0.1, 0.4)
        elif name.endswith(("running_mean", "bias")):
            value.add_(0.1 * torch.randn_like(value))
        elif name.startswith(head):
            value.mul_(2)


def as_torchvision_inputs(batch, first_label=0):
    images = [image[:, :h, :w] / 255 for image, (h, w) in zip(batch.images, batch.sizes, strict=True)]
    t = batch.targets
    objects = zip(t.boxes, t.labels + first_label, t.valid, strict=True)
    return images, [{"boxes": boxes[valid], "labels": labels[valid]} for boxes, labels, valid in objects]


def assert_same_detections(our_detections, detections):
    for found, expected in zip(our_detections, detections, strict=True):
        assert len(expected["scores"]) > 10
        assert len(found.scores) == len(expected["scores"])
        # Scores that agree to rounding may come in either order.
        rows = [
            torch.column_stack([d["boxes"], d["labels"], 100 * d["scores"]]).double()
            for d in (expected, vars(found))
        ]
        order = torch.cdist(*rows).argmin(1)
        assert sorted(order.tolist()) == list(range(len(found.scores)))
        assert found.labels[order].tolist() == expected["labels"].tolist()
        assert_close(found.scores[order], expected["scores"])
        assert_close(found.boxes[order], expected["boxes"])
        if "masks" in expected:
            assert_close(found.masks[order], expected["masks"][:, 0])
