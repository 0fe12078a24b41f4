"""timm's convolutional networks as backbones."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import timm
import torch
from pydantic import NonNegativeInt
from torch import Tensor

from detlab.errors import DetlabError, suggest
from detlab.models.backbones.base import Backbone, levels_in_use
from detlab.models.backbones.layers import NormKind, adapt_layers
from detlab.structures import Level


class TimmBackbone(Backbone):
    """With `auto`, ImageNet weights keep their norms and stem fixed, and random weights keep nothing fixed."""

    def __init__(
        self,
        strides: Sequence[int],
        fetch_weights: Callable[[str], Path] | None,
        *,
        network: str,
        pretrained: bool = True,
        frozen_stages: NonNegativeInt | Literal["auto"] = "auto",
        norm: NormKind | Literal["auto"] = "auto",
    ) -> None:
        # timm would also take a hub address or a folder here, which a checkpoint must not be able to name.
        if ":" in network or not timm.is_model(network):
            raise DetlabError(
                f"timm has no network named '{network}'; {suggest(network, timm.list_models())}"
            )
        try:
            with torch.device("meta"):
                outline: Any = timm.create_model(network, features_only=True)
        except RuntimeError as error:
            raise DetlabError(f"backbone.network={network} can't serve as a backbone: {error}") from error
        available = [Level(info["reduction"], info["num_chs"]) for info in outline.feature_info.info]
        self.stages = levels_in_use([level.stride for level in available], strides)
        super().__init__(
            [available[i] for i in self.stages], *map(outline.pretrained_cfg.get, ("mean", "std"))
        )

        weights = fetch_weights(network) if pretrained and fetch_weights else None
        self.network = timm.create_model(
            network,
            features_only=True,
            out_indices=tuple(range(self.stages[-1] + 1)),
            pretrained=weights is not None,
            pretrained_cfg_overlay={"file": str(weights)} if weights else None,
        )
        if frozen_stages == "auto":
            frozen_stages = min(2, self.stages[-1]) if pretrained else 0
        if norm == "auto":
            norm = "frozen" if pretrained else "batch"
        adapt_layers(self.network, frozen_stages, norm)

    def features(self, pixels: Tensor) -> list[Tensor]:
        maps = self.network(pixels)
        return [maps[stage] for stage in self.stages]
