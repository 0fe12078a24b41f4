"""Options that have no file in conf/: any of timm's networks, and the parts that other packages have installed."""

from typing import Any

from hydra.core.config_store import ConfigStore

from detlab.options import installed, summaries


def offer(group: str, name: str) -> None:
    """Make `name` an option of the group, if it is one of those. Only such a name costs any import."""
    if name in summaries(group):
        return
    store = ConfigStore.instance().store
    if entry := installed(group).get(name):
        if group == "model":
            store(name, _model_file(name, entry.load()), group=group, package="_global_")
        else:
            store(name, {"format" if group == "data" else "name": name}, group=group)
    elif group == "backbone":
        from detlab.models.backbones.timm import is_timm_network

        if is_timm_network(name):
            store(name, {"name": "timm", "network": name}, group=group)


def _model_file(name: str, constructor: Any) -> dict[str, Any]:
    """What conf/model/ would hold for it. The constructor's `default_parts` choose an option for each group."""
    from detlab.models.parts import BUILT_IN

    parts = {kind: "none" for kind in BUILT_IN if kind != "model"} | {
        "augment": "standard",
        "schedule": "auto",
    }
    parts |= getattr(constructor, "default_parts", {})
    for group, option in parts.items():
        offer(group, option)
    return {
        "defaults": [*({f"/{group}": option} for group, option in parts.items()), "_self_"],
        "model": {"name": name},
    }
