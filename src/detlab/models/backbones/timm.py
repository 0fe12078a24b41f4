"""timm's convolutional networks as backbones."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from detlab.errors import DetlabError, suggest
from detlab.models.backbones.adapted import AdaptedBackbone, Classifier, FetchWeights
from detlab.structures import Level


class TimmBackbone(AdaptedBackbone):
    def __init__(
        self, strides: Sequence[int], fetch_weights: FetchWeights, *, network: str, **options: Any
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

        def build(depth: int, weights: Path | None) -> nn.Module:
            return timm.create_model(
                network,
                features_only=True,
                out_indices=tuple(range(depth)),
                pretrained=weights is not None,
                pretrained_cfg_overlay={"file": str(weights)} if weights else None,
            )

        facts = outline.pretrained_cfg
        published = network if facts.get("hf_hub_id") else None
        classifier = Classifier(network, available, facts["mean"], facts["std"], published, build)
        super().__init__(classifier, strides, fetch_weights, **options)
