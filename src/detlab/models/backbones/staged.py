"""Backbones that are a plain sequence of stages."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from detlab.errors import DetlabError
from detlab.models.backbones.adapted import AdaptedBackbone, Classifier, FetchWeights
from detlab.structures import Level


class Stage(NamedTuple):
    layers: nn.Module
    stride: int  # of its output, in the image's pixels
    channels: int


class Stages(nn.ModuleList):
    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self]


class StagedBackbone(AdaptedBackbone):
    """A subclass takes `(strides, fetch_weights, *, its own settings, **options)` and lists its stages.

    The stem is the first stage. Of several stages at one stride, the last is the level. Stages are written with
    `nn.Conv2d` and `nn.BatchNorm2d`, which are converted here; `options` are `AdaptedBackbone`'s settings.
    """

    weights: str | None = None
    """The timm name or URL of ImageNet weights whose tensors come in the order of the stages' own."""
    connected_layers: Sequence[str] = ()
    """The names of the hidden fully connected layers among those weights."""
    _file: Path | None = None
    pixel_mean: Sequence[float] = IMAGENET_DEFAULT_MEAN
    pixel_std: Sequence[float] = IMAGENET_DEFAULT_STD

    def __init__(
        self, stages: Sequence[Stage], strides: Sequence[int], fetch_weights: FetchWeights, **options: Any
    ) -> None:
        def build(depth: int, file: Path | None) -> nn.Module:
            network = Stages(stage.layers for stage in stages[:depth])
            if file:
                self._load(network, file)
            return network

        levels = [Level(stage.stride, stage.channels) for stage in stages]
        name = type(self).__name__
        classifier = Classifier(name, levels, self.pixel_mean, self.pixel_std, self.weights, build)
        super().__init__(classifier, strides, fetch_weights, **options)

    def published_network(self) -> nn.Module:
        """The network that `weights` were saved from. It tells their order, which their file may not."""
        return timm.create_model(str(self.weights))

    def fit_published(self, published: dict[str, Tensor]) -> dict[str, Tensor]:
        """Override this to drop or reshape published tensors. Those left over at the end are ignored."""
        return published

    def published_connected_layers(self) -> list[tuple[Tensor, Tensor]]:
        if not (self._file and self.connected_layers):
            return []
        published = timm.models.load_state_dict(str(self._file))
        return [(published[f"{name}.weight"], published[f"{name}.bias"]) for name in self.connected_layers]

    def layers_of_last_stage(self) -> nn.Module:
        return nn.Sequential(*list(self.network.children())[self.stages[-2] + 1 :])

    def _load(self, network: nn.Module, file: Path) -> None:
        self._file = file
        try:
            published = timm.models.load_state_dict(str(file))
        except Exception as error:  # a damaged file can fail in any of the readers
            raise DetlabError(f"{file} is damaged or cut short; delete it, and run again.") from error
        with torch.device("meta"):
            order = self.published_network().state_dict()
        published = {name: published[name] for name in order if name in published}
        own, given = _tensors(network.state_dict()), _tensors(self.fit_published(published))
        if [tensor.shape for tensor in own] != [tensor.shape for tensor in given[: len(own)]]:
            raise DetlabError(
                f"The weights {self.weights} do not fit this backbone's settings; set backbone.pretrained=false."
            )
        for target, source in zip(own, given, strict=False):
            target.copy_(source)


def conv_relu(inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """Initialised after He et al. (2015). With torch's default, the signal dies out where there are no norms."""
    conv = nn.Conv2d(inputs, outputs, size, stride, dilation * (size // 2), dilation)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    assert conv.bias is not None
    nn.init.zeros_(conv.bias)
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def _tensors(state: dict[str, Tensor]) -> list[Tensor]:
    return [tensor for name, tensor in state.items() if not name.endswith("num_batches_tracked")]
