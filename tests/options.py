"""The options of a config group, as Hydra composes them."""

from functools import cache

import hydra
from omegaconf import OmegaConf

from detlab.models.parts import BUILT_IN
from detlab.options import CONF


def options(group):
    """Without a `none` that only stands for a part's absence."""
    names = sorted(path.stem for path in (CONF / group).glob("*.yaml"))
    return [name for name in names if name != "none" or "none" in BUILT_IN.get(group, ["none"])]


@cache
def option(group, name):
    with hydra.initialize_config_dir(str(CONF / group), version_base="1.3"):
        return OmegaConf.to_container(hydra.compose(name), resolve=True)
