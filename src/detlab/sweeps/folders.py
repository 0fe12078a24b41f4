"""The jobs of a sweep, and the folder of each. A job is known by its config, so a rerun's grid may differ."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from detlab.errors import DetlabError
from detlab.runs import RunFolder

LONGEST_NAME = 80
LONGEST_VALUE = 30


@dataclass(frozen=True, eq=False)
class Job:
    config: dict[str, Any]
    run: RunFolder
    overrides: tuple[str, ...]  # all that compose the config
    varied: Mapping[str, str]  # the values that tell it from the other jobs

    @property
    def name(self) -> str:
        return self.run.path.name


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if RunFolder(path).config.exists():
            raise DetlabError(f"{path} holds a single run; give the sweep another hydra.sweep.dir.")
        self._names: dict[str, str] = {}
        for saved in sorted(path.glob("*/config.yaml")):
            try:
                self._names.setdefault(_identity(RunFolder(saved.parent).read_config()), saved.parent.name)
            except DetlabError:
                continue  # not ours to use, and its name stays taken
        # Without case, as on macOS and Windows.
        self._taken = {child.name.lower() for child in path.glob("*")}

    def job(self, config: dict[str, Any], overrides: list[str], varied: Mapping[str, str], name: str) -> Job:
        """The folder that holds this very config, or else a new one called `name`. Nothing is written yet."""
        identity = _identity(config)
        if identity not in self._names:
            names = (name if number == 1 else f"{name}_{number}" for number in count(1))
            self._names[identity] = next(free for free in names if free.lower() not in self._taken)
            self._taken.add(self._names[identity].lower())
        logger = config["logger"] | {"group": config["logger"].get("group") or self.path.name}
        run = RunFolder(self.path / self._names[identity])
        return Job(config | {"logger": logger}, run, tuple(overrides), varied)


def name_for(varied: Mapping[str, str]) -> str:
    """Such as `neck-fpn_seed-0`: plain in a shell, in an override and on any filesystem."""

    def plain(text: str) -> str:
        return re.sub(r"[^A-Za-z0-9._]+", "-", text).strip("-.")

    name = "_".join(plain(f"{key}-{plain(value)[-LONGEST_VALUE:]}") for key, value in varied.items())
    return plain(name[:LONGEST_NAME]) or "job"


def _identity(config: dict[str, Any]) -> str:
    """Leaves out the W&B group, which follows the folder's name, so that a sweep can be moved."""
    logger = {key: value for key, value in (config.get("logger") or {}).items() if key != "group"}
    return json.dumps(config | {"logger": logger}, sort_keys=True, default=str)
