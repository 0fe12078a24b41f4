"""How `weights=` shapes a training run's config: they bring their architecture and input size."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from detlab.cli.overrides import key_of
from detlab.errors import DetlabError, MeaninglessCombination
from detlab.options import CONF
from detlab.weights.published.catalogue import is_name

if TYPE_CHECKING:
    from detlab.weights.checkpoint import Checkpoint

LEARNED = ("model", "backbone", "neck", "proposals", "roi")  # the parts that hold weights
SWAPPABLE = ("loss", "box_loss", "assigner", "nms")


@dataclass
class StartingWeights:
    """Opens each source once, however many jobs of a sweep start from it."""

    opened: dict[str, Checkpoint] = field(default_factory=dict)

    def _open(self, weights: str) -> Checkpoint:
        from detlab.weights.opening import open_weights  # slow, and seldom needed

        weights = resolved_weights(weights)
        if weights not in self.opened:
            if not (opened := open_weights(weights)).architecture:
                raise DetlabError(
                    f"{weights} is an export, which cannot be trained; give the run that it came from."
                )
            self.opened[weights] = replace(opened, weights={}, training=None)
        return self.opened[weights]

    def implied(self, overrides: Sequence[str]) -> list[str]:
        """What to put before these overrides: the weights' own model, and the schedule for fine-tuning."""
        typed = {key_of(override): override for override in overrides}
        if "weights" not in typed or "experiment" in typed:
            return []
        override = OverridesParser.create().parse_override(typed["weights"])
        if override.is_sweep_override() or not override.value():
            return []
        model = self._open(str(override.value())).choices["model"]
        implied = {"schedule": "finetune"} | (
            {"model": model} if (CONF / "model" / f"{model}.yaml").exists() else {}
        )
        return [f"{group}={option}" for group, option in implied.items() if group not in typed]

    def applied(self, values: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
        """The composed config under the weights' settings, but for those that were typed."""
        if values["command"] != "train" or not values["weights"]:
            return values
        source, typed, values = self._open(values["weights"]), set(map(key_of, overrides)), dict(values)
        choices = values["choices"] = dict(values["choices"])
        for kind in LEARNED + SWAPPABLE:
            own, stored = values[kind], dict(source.architecture.get(kind, {"name": "none"}))
            stored.pop("hierarchy", None)  # it belongs to the source's classes
            chosen = kind in typed or (kind == "model" and "experiment" in typed)
            if chosen and not _is_option(choices[kind], own, source.choices.get(kind), stored):
                if kind in SWAPPABLE:
                    continue
                raise MeaninglessCombination(
                    f"weights={values['weights']} has {kind}={source.choices.get(kind, stored['name'])}, "
                    f"and so does not fit {kind}={choices[kind]}; leave one of the two out."
                )
            changed = {key: value for key, value in own.items() if f"{kind}.{key}" in typed}
            same_part = own["name"] == stored["name"]
            values[kind] = (own if same_part else {}) | stored | changed
            choices[kind] = source.choices.get(kind, choices[kind] if same_part else stored["name"])
        if "experiment" not in typed:
            values["data"] = values["data"] | _input_size(source.data, typed)
        return values


def resolved_weights(weights: str) -> str:
    """A path that holds from any folder, or else the name of published weights."""
    return weights if is_name(weights) else str(Path(weights).expanduser().absolute())


def _is_option(
    option: str, composed: dict[str, Any], stored_option: str | None, stored: dict[str, Any]
) -> bool:
    """Whether the weights' part is that option, or one size of it, as efficientdet_d3 is of efficientdet."""
    named = stored_option is None or f"{stored_option}_".startswith(f"{option}_")
    return composed["name"] == stored["name"] and (named or composed.items() <= stored.items())


def _input_size(stored: dict[str, Any], typed: set[str]) -> dict[str, Any]:
    inherited = {key: stored.get(key) for key in ("size", "resize", "max_size") if f"data.{key}" not in typed}
    if "data.resize" in typed:
        inherited.pop("max_size", None)
    return inherited
