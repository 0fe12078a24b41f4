"""What every converter does: rename tensors by a table, and account for each one on both sides."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from detlab.data.table import Classes
from detlab.errors import DetlabError
from detlab.models.parts import build_detector
from detlab.weights.checkpoint import Checkpoint

type Tensors = dict[str, Tensor]
Renames = Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]
"""Patterns and their replacements, applied in turn."""

NORM_EPSILON = 1e-5
COUNTER = "num_batches_tracked"  # of a batch norm, which has no bearing on any result

RESNET: Renames = [(r"\bbn(\d)", r"conv\1.norm"), (r"downsample\.1", "downsample.0.norm")]
"""From torchvision's and timm's names. Our convolutions hold their norms."""


class Unfit(Exception):
    """The message ends the sentence "FILE is no detector that detlab can convert: ..."."""


@dataclass(frozen=True)
class Conversion:
    choices: dict[str, str]  # the option of each group, at least of the model, the backbone and the neck
    architecture: dict[
        str, dict[str, Any]
    ]  # as far as the results depend on it; training's settings are ours
    tensors: Tensors  # under our names. Anchors may be left out, where the architecture gives them
    classes: Classes
    data: dict[str, Any]  # the source's preprocessing
    mean: Sequence[float] = IMAGENET_DEFAULT_MEAN
    std: Sequence[float] = IMAGENET_DEFAULT_STD
    own_names: Renames = field(default=())  # turns our names into those of `tensors`, where they differ

    def checkpoint(self) -> Checkpoint:
        own = build_detector(self.architecture, len(self.classes)).state_dict()
        pixels = {"backbone.mean": self.mean, "backbone.std": self.std}
        given = self.tensors | {
            name: 255 * torch.tensor(value).view(3, 1, 1) for name, value in pixels.items()
        }
        weights = {}
        for name, fresh in own.items():
            optional = name.endswith((COUNTER, "priors.shapes"))
            value = given.pop(renamed(name, self.own_names), fresh if optional else None)
            if value is None:
                raise Unfit(f"it has nothing for {name} of model={self.choices['model']}")
            if value.shape != fresh.shape:
                raise Unfit(f"it has {list(value.shape)} for {name}, which takes {list(fresh.shape)}")
            weights[name] = value.to(fresh.dtype)
        if spare := [name for name in given if not name.endswith(COUNTER)]:
            raise Unfit(f"model={self.choices['model']} has no place for its {spare[0]}")
        return Checkpoint(
            architecture=self.architecture,
            choices=self.choices,
            class_names=list(self.classes.names),
            class_ids=list(self.classes.ids),
            data=self.data,
            kept_for_training=torch.zeros(0, dtype=torch.int64),
            max_dets=100,
            weights=weights,
            averaged=False,
            mixed_precision=False,
            step=0,
            epoch=0,
            scores={},
        )


def converted(convert: Callable[[], Conversion], source: object) -> Checkpoint:
    try:
        return convert().checkpoint()
    except (Unfit, KeyError, IndexError, RuntimeError, TypeError, ValueError) as error:
        # The others come from rearranging tensors or settings that are not what their names promise.
        reason = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0].rstrip(".")
        )
        raise DetlabError(
            f"{source} is no detector that detlab can convert: {reason}; `detlab list weights` shows those that are."
        ) from error


def renamed(name: str, renames: Renames) -> str:
    for pattern, replacement in renames:
        name = re.sub(pattern, replacement, name)
    return name


def with_our_names(tensors: Mapping[str, Tensor], renames: Renames) -> Tensors:
    ours: Tensors = {}
    for name, value in tensors.items():
        earlier = ours.setdefault(new := renamed(name, renames), value)
        if earlier is not value and not torch.equal(earlier, value):  # tied weights may be stored twice
            raise Unfit(f"it has two different tensors for {new}")
    return ours


def count(names: Collection[str], pattern: str) -> int:
    """How many different things the pattern's one group matches, such as the indices of a list of layers."""
    return len({found[1] for name in names if (found := re.search(pattern, name))})


def with_our_epsilon(tensors: Tensors, theirs: float) -> Tensors:
    """Scale each batch norm's weight, so that under our epsilon it gives what it gave under theirs."""
    changed = {}
    for name, variance in tensors.items():
        if name.endswith(".running_var"):
            weight = name.removesuffix("running_var") + "weight"
            changed[weight] = tensors[weight] * ((variance + NORM_EPSILON) / (variance + theirs)).sqrt()
    return tensors | changed


def named_classes(names: Mapping[int, str]) -> Classes:
    """From ids and names. A name that recurs, as N/A does for COCO's unused ids, gets its id."""
    every = list(names.values())
    return Classes(tuple(n if every.count(n) == 1 else f"{n} {i}" for i, n in names.items()), tuple(names))


def coco_or_numbered(first: int, count: int) -> Classes:
    """For a file that holds no names. Ids up to 90 are COCO's, and any others stand for themselves."""
    coco, ids = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"], range(first, first + count)
    return named_classes({i: coco[i] if ids.stop == len(coco) else str(i) for i in ids})
