"""Starting a run from `weights=`, and saying what was kept."""

import logging
from collections.abc import Sequence

import torch

from detlab.data.class_map import ClassMap
from detlab.models.dense.priors import Priors
from detlab.models.parts import Architecture, complete_architecture
from detlab.training.config import TrainConfig
from detlab.training.module import DetectionModule
from detlab.weights.checkpoint import Checkpoint
from detlab.weights.transfer import transfer

log = logging.getLogger(__name__)


def start_from(
    source: Checkpoint, module: DetectionModule, config: TrainConfig, architecture: Architecture
) -> None:
    classes = module.data.train.classes
    origins = ClassMap(source.classes, config.class_map).origins(classes)
    moved = transfer(source.detector(), module.detector, architecture, origins)
    weights, fresh = moved.weights, moved.fresh
    # The boxes were learned against the source's anchors, so those stay unless the user asks for others.
    own_anchors = _anchor_settings(architecture) != _anchor_settings(
        complete_architecture(source.architecture)
    )
    for name, part in module.detector.named_modules():
        if isinstance(part, Priors):
            key = f"{name}.shapes"
            if own_anchors or key in fresh:
                weights[key], fresh = part.shapes, list(dict.fromkeys([*fresh, key]))
            elif part.design_size:
                sizes = (torch.tensor(size).max() for size in (config.data.size, source.data["size"]))
                weights[key] = weights[key] * torch.div(*sizes)
    module.start_from(weights)

    kept, new = (
        [n for n, o in zip(classes.names, origins, strict=True) if (o is None) == no] for no in (False, True)
    )
    log.info("Starting from %s.", config.weights)
    if kept and moved.by_class:
        log.info("Kept what it knows of %s.", _listed(kept))
    if new and moved.by_class:
        log.info("Re-initialised for %s: their rows of %s.", _listed(new), _listed(_layers(moved.by_class)))
    if source.architecture["loss"].get("hierarchy") and not architecture["loss"].get("hierarchy"):
        log.warning("Its hierarchy is of other classes, so the tree is flat; give loss.hierarchy for these.")
    if fresh:
        log.info("Re-initialised, since the settings differ: %s.", _listed(_layers(fresh)))


def _anchor_settings(architecture: Architecture) -> list[object]:
    settings = {**architecture["model"], **architecture["proposals"]}
    return [_as_lists(value) for key, value in settings.items() if "anchor" in key or "level" in key]


def _as_lists(value: object) -> object:
    return [_as_lists(each) for each in value] if isinstance(value, list | tuple) else value


def _layers(tensors: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name.removesuffix(".weight").removesuffix(".bias") for name in tensors))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")
