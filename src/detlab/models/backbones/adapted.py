"""A classification network as a backbone. The settings that all backbones share are declared here."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from detlab.errors import DetlabError, MeaninglessCombination
from detlab.models.backbones.base import Backbone, levels_in_use
from detlab.models.backbones.layers import (
    MakeConv,
    NormKind,
    convert_layers,
    freeze_stages,
    spatial_convolutions,
)
from detlab.models.backbones.wiring import read_wiring
from detlab.ops.deformable import DeformableConv2d, Deformation
from detlab.ops.switchable import SwitchableAtrousConv2d
from detlab.structures import Level

type FetchWeights = Callable[[str], Path] | None
"""From a timm name or a URL to a local file. None when a checkpoint will bring the weights."""


class Classifier(NamedTuple):
    """What is known of a network before it is built."""

    name: str
    stages: Sequence[Level]  # the output of each
    mean: Sequence[float]
    std: Sequence[float]
    weights: str | None  # the timm name or URL of its ImageNet weights
    # (how many stages, the weights' file) -> a module that returns the output of each of those stages
    build: Callable[[int, Path | None], nn.Module]


class AdaptedBackbone(Backbone):
    """With `auto`, ImageNet weights load if there are any and keep their norms and first two stages fixed."""

    def __init__(
        self,
        classifier: Classifier,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        pretrained: bool | Literal["auto"] = "auto",
        frozen_stages: NonNegativeInt | Literal["auto"] = "auto",
        norm: NormKind | Literal["auto"] = "auto",
        dcn: Deformation = "none",
        sac: bool = False,
        adaptive_from_stride: PositiveInt | Literal["auto"] = "auto",
    ) -> None:
        name = classifier.name
        if pretrained is True and not classifier.weights:
            raise DetlabError(f"No ImageNet weights are published for {name}; set backbone.pretrained=false.")
        if adaptive_from_stride != "auto" and dcn == "none" and not sac:
            raise DetlabError(
                "backbone.adaptive_from_stride has nothing to act on; set backbone.dcn or backbone.sac too."
            )
        self.stages = levels_in_use([stage.stride for stage in classifier.stages], strides)
        super().__init__([classifier.stages[i] for i in self.stages], classifier.mean, classifier.std)
        weights = classifier.weights if pretrained else None
        self.pretrained = weights is not None
        depth = self.stages[-1] + 1
        self.network = classifier.build(depth, fetch_weights(weights) if weights and fetch_weights else None)

        wiring = read_wiring(self.network)
        self.entries = [wiring.entries[stage] for stage in self.stages]
        self.takes_feedback = all(self.entries)
        if norm == "auto":
            norm = "frozen" if self.pretrained else "batch"
        elif not wiring.has_batch_norm:
            raise MeaninglessCombination(f"{name} has no batch norms to replace; set backbone.norm=auto.")
        if frozen_stages == "auto":
            frozen_stages = min(2, len(wiring.parameters_behind) - 1) if self.pretrained else 0
        freeze_stages(self.network, wiring, frozen_stages)

        makers: dict[nn.Module, MakeConv] = {}
        if dcn != "none" or sac:
            first = min(8, self.levels[-1].stride) if adaptive_from_stride == "auto" else adaptive_from_stride
            skipped = sum(stage.stride < first for stage in classifier.stages[:depth])
            make = partial(SwitchableAtrousConv2d if sac else DeformableConv2d, dcn=dcn)
            makers = dict.fromkeys(spatial_convolutions(self.network, wiring, depth - skipped), make)
            if not makers:
                raise MeaninglessCombination(
                    f"{name} has no trainable spatial convolutions from stride {first} on; "
                    "leave out backbone.dcn and backbone.sac, or choose a convolutional backbone."
                )
        convert_layers(self.network, wiring, norm, makers)

    def features(self, pixels: Tensor, feedback: Sequence[Tensor] | None = None) -> list[Tensor]:
        with ExitStack() as hooks:
            for entry, extra in zip(self.entries, feedback, strict=True) if feedback is not None else ():
                assert entry is not None
                hooks.enter_context(entry.add(self.network, extra))
            maps = self.network(pixels)
        return [maps[stage] for stage in self.stages]
