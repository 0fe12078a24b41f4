"""The options of a config group, as Hydra composes them."""

from functools import cache

import hydra
from omegaconf import OmegaConf

from detlab.cli.overrides import CONF


def options(group):
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


@cache
def option(group, name):
    with hydra.initialize_config_dir(str(CONF / group), version_base="1.3"):
        return OmegaConf.to_container(hydra.compose(name), resolve=True)
