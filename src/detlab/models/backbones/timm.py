"""Any of timm's networks as a backbone.

Networks built on layer norms (Swin, ConvNeXt, ViT) get one more on each level, as their papers do for detection:
their stages end in a residual sum of no particular scale.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers import Conv2dSame, LayerNorm2d
from timm.models import FeatureListNet
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from timm.models.swin_transformer import SwinTransformerBlock
from torch import Tensor, nn

from detlab.errors import DetlabError, suggest
from detlab.models.backbones.adapted import AdaptedBackbone, Classifier, FetchWeights
from detlab.models.backbones.any_size import AnySize, PaddedSwinBlock, for_any_size, nominal_stride
from detlab.ops.portable import pad_same
from detlab.structures import Level

# Ways to lift a transformer's fixed input size. The first also keeps Swin's windows shifting in its last stage.
FREE_SIZE_OPTIONS: tuple[dict[str, Any], ...] = (
    {"strict_img_size": False, "always_partition": True},
    {"dynamic_img_size": True},
)


class TimmBackbone(AdaptedBackbone):
    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: FetchWeights,
        *,
        network: str,
        dilated: bool = False,
        **options: Any,
    ) -> None:
        """A `dilated` network's last stage keeps the stride at 16, as in R-FCN."""
        super().__init__(timm_classifier(network, dilated), strides, fetch_weights, **options)
        self.takes_feedback &= not isinstance(self.network, AnySize)
        layer_normed = any(isinstance(layer, nn.LayerNorm) for layer in self.network.modules())
        self.norms = nn.ModuleList(
            LayerNorm2d(level.channels) if layer_normed else nn.Identity() for level in self.levels
        )

    def features(self, pixels: Tensor, feedback: Sequence[Tensor] | None = None) -> list[Tensor]:
        return [norm(x) for norm, x in zip(self.norms, super().features(pixels, feedback), strict=True)]

    def layers_of_last_stage(self) -> nn.Module | None:
        if not isinstance(self.network, FeatureListNet):
            return None
        names, before = list(self.network), list(self.network.return_layers)[self.stages[-2]]
        return nn.Sequential(
            *(self.network[name] for name in names[names.index(before) + 1 :]), self.norms[-1]
        )


def is_timm_network(name: str) -> bool:
    # timm would also take a hub address or a folder here, which a checkpoint must not be able to name.
    return ":" not in name and timm.is_model(name)


def timm_classifier(name: str, dilated: bool = False) -> Classifier:
    outline, options = _outline(name, {"output_stride": 16} if dilated else {})
    stages, facts = outline.feature_info.info, outline.pretrained_cfg

    def build(depth: int, weights: Path | None) -> nn.Module:
        with _quiet_loading():
            network: Any = timm.create_model(
                name,
                features_only=True,
                out_indices=tuple(range(depth)),
                pretrained=weights is not None,
                pretrained_cfg_overlay={"file": str(weights), "custom_load": False} if weights else None,
                **options,
            )
        if isinstance(network, EfficientNetFeatures | MobileNetV3Features):  # these would run every block
            network.blocks = network.blocks[: stages[depth - 1]["stage"]]
        _replace_layers(network)
        strides = [stage["reduction"] for stage in stages[:depth]]
        channels_last = getattr(network, "output_fmt", None) == "NHWC"
        return for_any_size(network, strides, channels_last, facts["input_size"][1:])

    levels = [Level(nominal_stride(stage["reduction"]), stage["num_chs"]) for stage in stages]
    published = name if facts.get("hf_hub_id") else None
    return Classifier(name, levels, facts["mean"], facts["std"], published, build)


class SamePadding(nn.Module):
    """TensorFlow's padding, which for a strided convolution depends on the size of its input."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.geometry: Any = (conv.kernel_size, conv.stride, conv.dilation)

    def forward(self, x: Tensor) -> Tensor:
        return pad_same(x, *self.geometry)


def _replace_layers(network: nn.Module) -> None:
    for name, layer in list(network.named_modules()):
        if type(layer) is SwinTransformerBlock:
            layer.__class__ = PaddedSwinBlock
        elif type(layer) is Conv2dSame:  # a plain convolution can take the fast paths, DCN and SAC
            network.set_submodule(name, nn.Sequential(SamePadding(layer), layer))
            layer.__class__ = nn.Conv2d  # type: ignore[assignment]


def _outline(name: str, wanted: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The network without any memory for its weights, and the options that it was created with."""
    if not is_timm_network(name):
        raise DetlabError(f"timm has no network named '{name}'; {suggest(name, timm.list_models())}")
    try:
        with torch.device("meta"):
            if getattr(timm.models.get_pretrained_cfg(name), "fixed_input_size", False):
                for options in FREE_SIZE_OPTIONS:
                    with suppress(TypeError):
                        return timm.create_model(
                            name, features_only=True, **options, **wanted
                        ), options | wanted
            return timm.create_model(name, features_only=True, **wanted), wanted
    except (AssertionError, AttributeError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise DetlabError(f"timm gives no feature maps for {name} ({reason}); choose another.") from error


@contextmanager
def _quiet_loading() -> Iterator[None]:
    """timm warns of the classifier's weights, which a backbone has no use for."""

    def keep(record: logging.LogRecord) -> bool:
        return not record.getMessage().startswith("Unexpected keys")

    logger = logging.getLogger("timm.models._builder")
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
