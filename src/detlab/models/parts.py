"""The one table from stable names to code, and the building of a detector from names and plain values.

Configs and checkpoints name parts, never import paths. Other packages add parts through the entry-point
groups `detlab.model`, `detlab.backbone`, `detlab.neck`, `detlab.loss` and `detlab.box_loss`. A part's
positional parameters come from the parts around it; its keyword-only parameters are the user's settings.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import torch

from detlab.errors import DetlabError, suggest
from detlab.models.backbones.base import Backbone
from detlab.models.detector import Detector
from detlab.models.losses.box import BoxLoss
from detlab.models.losses.classification import ClassificationLoss
from detlab.models.necks.base import Neck
from detlab.settings import checked_options

Architecture = Mapping[str, Mapping[str, Any]]
"""For each kind of part, its `name` and its settings."""

BUILT_IN = {
    "model": {"retinanet": "dense.retinanet:retinanet"},
    "backbone": {"timm": "backbones.timm:TimmBackbone"},
    "neck": {"fpn": "necks.fpn:FPN", "none": "necks.base:NoNeck"},
    "loss": {"focal": "losses.focal:FocalLoss"},
    "box_loss": {"smooth_l1": "losses.box:SmoothL1Loss", "giou": "losses.box:GIoULoss"},
}


def find_part(kind: str, name: str) -> Callable[..., Any]:
    if name in BUILT_IN[kind]:
        return EntryPoint(name, f"detlab.models.{BUILT_IN[kind][name]}", kind).load()
    installed = entry_points(group=f"detlab.{kind}")
    if name not in installed.names:
        raise DetlabError(
            f"There is no {kind} named '{name}'; {suggest(name, [*BUILT_IN[kind], *installed.names])}"
        )
    return installed[name].load()


def complete_architecture(architecture: Architecture) -> dict[str, dict[str, Any]]:
    """Check every setting and spell out the defaults, so that a checkpoint outlives a change of default."""
    complete = {}
    for kind in BUILT_IN:
        options = dict(architecture[kind])
        name = str(options.pop("name", None))
        part = find_part(kind, name)
        parameters = inspect.signature(part).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
        complete[kind] = {"name": name, **defaults, **checked_options(part, options, kind)}
    return complete


@dataclass(frozen=True)
class Parts:
    """Handed to a model's constructor, which says what it needs and gets the parts that the user chose."""

    architecture: Architecture
    num_classes: int
    fetch_weights: Callable[[str], Path] | None

    def features(self, strides: Sequence[int], width: int) -> tuple[Backbone, Neck]:
        backbone = self.build("backbone", strides, self.fetch_weights)
        return backbone, self.build("neck", backbone.levels, strides, width)

    def class_loss(self) -> ClassificationLoss:
        return self.build("loss", self.num_classes)

    def box_loss(self) -> BoxLoss:
        return self.build("box_loss")

    def build(self, kind: str, *context: Any) -> Any:
        options = dict(self.architecture[kind])
        return find_part(kind, options.pop("name"))(*context, **options)


def build_detector(
    architecture: Architecture, num_classes: int, fetch_weights: Callable[[str], Path] | None = None
) -> Detector:
    """`fetch_weights` finds a network's ImageNet weights. Without it, nothing is loaded or downloaded."""
    parts = Parts(complete_architecture(architecture), num_classes, fetch_weights)
    return parts.build("model", parts).to(memory_format=torch.channels_last)
