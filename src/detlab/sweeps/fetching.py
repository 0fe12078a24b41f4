"""Getting the pretrained weights of every job in a sweep beforehand."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hydra.core.override_parser.types import IntervalSweep, Override

from detlab.errors import MeaninglessCombination
from detlab.models.parts import BUILT_IN, build_detector
from detlab.sweeps.grid import Compose, combinations, overrides_at, values_of
from detlab.weights.imagenet import fetch_imagenet_weights

DECIDING = (
    "experiment",
    "model",
    "backbone",
    "weights",
)  # no other group has a say in which weights are loaded


def fetch_weights(space: Sequence[Override], compose: Compose) -> dict[str, Path | str]:
    """Each detector is built as training builds it, so this fetches just what that would, and shows that it loads."""
    paths: dict[str, Path | str] = {}

    def fetch(network: str) -> Path:
        paths[network] = path = fetch_imagenet_weights(network)
        return path

    swept = [override for override in space if override.is_sweep_override()]
    any_point = {override.key_or_group: _first_value(override) for override in swept}
    deciding = [o for o in swept if o.key_or_group.split(".")[0] in DECIDING and o.is_discrete_sweep()]
    seen = set()
    for point in combinations(deciding):
        config = compose(overrides_at(space, any_point | point))
        if config["weights"]:  # composing has opened them
            paths[config["weights"]] = "ready"
        elif (backbone := json.dumps(config["backbone"])) not in seen:
            with suppress(MeaninglessCombination):
                build_detector({kind: config[kind] for kind in BUILT_IN}, 1, fetch)
                seen.add(backbone)
    return paths


def _first_value(override: Override) -> str:
    sweep = override.value()
    return str(sweep.start) if isinstance(sweep, IntervalSweep) else values_of(override)[0]
