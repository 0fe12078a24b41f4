"""Small builders that tests of several packages share."""

import copy
from dataclasses import replace
from functools import cache

import torch

from detlab.structures import Batch, PackedMasks, Regions, Targets


def architecture(**changes):
    """RetinaNet on ResNet-18. A change that names a part replaces it; any other adds settings."""
    parts = {
        "model": {"name": "retinanet"},
        "backbone": {"name": "timm", "network": "resnet18"},
        "neck": {"name": "fpn"},
        "loss": {"name": "focal"},
        "box_loss": {"name": "smooth_l1"},
        "assigner": {"name": "iou"},
        "nms": {"name": "hard"},
    }
    return {kind: part | changes.get(kind, {}) for kind, part in parts.items()}


def composed(*overrides):
    """The architecture that these words on the command line give."""
    return copy.deepcopy(_composed(overrides))


@cache
def _composed(overrides):
    import hydra
    from omegaconf import OmegaConf

    from detlab.cli.overrides import prepare
    from detlab.models.parts import BUILT_IN
    from detlab.options import CONF

    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        config = hydra.compose("train", prepare(overrides))
    parts = {kind: OmegaConf.to_container(config[kind], resolve=True) for kind in BUILT_IN}
    parts["model"].pop("hints", None)
    return parts


def make_batch(sizes, objects, seed=0, masks=False):
    """Noise images of the given (height, width), each with its list of (x1, y1, x2, y2, label)."""
    height, width = (-(-max(side) // 32) * 32 for side in zip(*sizes, strict=True))
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(256, (len(sizes), 3, height, width), generator=generator, dtype=torch.uint8)
    slots = max(1, *map(len, objects))
    table = torch.tensor(
        [[*own, *[(0, 0, 1, 1, 0)] * (slots - len(own))] for own in objects], dtype=torch.float32
    )
    valid = torch.arange(slots) < torch.tensor([len(own) for own in objects])[:, None]
    targets = Targets(table[..., :4], table[..., 4].long(), valid, torch.zeros_like(valid))
    if masks:
        targets = replace(targets, masks=elliptical_masks(targets.boxes))
    return Batch(images, torch.tensor(sizes), targets, tuple(range(len(sizes))))


def with_proposals(batch, boxes):
    proposals = Regions.padded([torch.tensor(own).float().view(-1, 4) for own in boxes])
    return replace(batch, targets=replace(batch.targets, proposals=proposals))


def elliptical_masks(boxes):
    """The ellipse that fills each of the boxes [B, G, 4]."""
    windows = torch.cat([boxes[..., :2].floor(), boxes[..., 2:].ceil()], -1).long()
    parts = [torch.zeros(1, dtype=torch.bool)]
    for left, top, right, bottom in windows.flatten(0, 1).tolist():
        xs, ys = ((2 * torch.arange(side) + 1) / side - 1 for side in (right - left, bottom - top))
        parts.append((xs**2 + ys[:, None] ** 2 <= 1).flatten())
    starts = torch.tensor([len(part) for part in parts[:-1]]).cumsum(0).view(boxes.shape[:2])
    return PackedMasks(torch.cat(parts), starts, windows)


def assert_close(actual, expected, name="", tolerance=1e-4):
    """Equal to within `tolerance` of the expected tensor's largest magnitude."""
    assert actual.shape == expected.shape, name
    error, scale = (actual - expected).abs().max().item(), expected.abs().max().item()
    assert error <= tolerance * scale, f"{name} differs by {error:.3g} at a scale of {scale:.3g}"


def grid_of(boxes, stride=8):
    """One level whose priors are these boxes."""
    from detlab.models.dense.priors import Grid, Layout
    from detlab.ops.boxes import centres_and_sizes

    centres, sizes = centres_and_sizes(torch.as_tensor(boxes, dtype=torch.float32))
    levels = torch.zeros(len(sizes), dtype=torch.int64)
    return Grid(centres, sizes, torch.full_like(sizes, stride), levels, (Layout(1, len(sizes), 1),))


def assert_learns_everywhere(detector, losses):
    """After the backward pass of `losses`, no trainable parameter is without a finite gradient."""
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    for name, parameter in detector.named_parameters():
        if parameter.requires_grad:
            assert parameter.grad is not None, name
            assert parameter.grad.isfinite().all(), name
