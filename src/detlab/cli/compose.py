"""Running a command under Hydra, with Hydra's complaints as one sentence each."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from detlab.cli.overrides import CONF, groups, prepare
from detlab.errors import DetlabError, suggest
from detlab.runs import RunFolder

Task = Callable[[dict[str, Any], RunFolder], Any]

PATHS = ("root", "images", "annotations")


def run_with_hydra(command: str, arguments: Sequence[str], task: Task) -> None:
    """Call `task` with the resolved config of conf/COMMAND.yaml, and the folder for its output."""

    jobs: list[tuple[dict[str, Any], RunFolder]] = []

    # The task runs after Hydra has returned, or Hydra would print its own preface to every error.
    def hydra_task(config: DictConfig) -> None:
        jobs.append((plain_config(config), RunFolder(Path(HydraConfig.get().runtime.output_dir))))

    OmegaConf.register_new_resolver("folder_name", _folder_name, use_cache=True, replace=True)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints the error itself, and exits
    typed, sys.argv = sys.argv, [f"detlab {command}", *prepare(arguments)]
    try:
        hydra.main(str(CONF), command, version_base="1.3")(hydra_task)()
    except (HydraException, OmegaConfBaseException) as error:
        raise DetlabError(_explain(error)) from error
    except OSError as error:
        raise DetlabError(f"Cannot use {error.filename} ({error.strerror}); check the path.") from error
    finally:
        sys.argv = typed
    for config, run in jobs:
        task(config, run)


def plain_config(config: DictConfig) -> dict[str, Any]:
    """Resolved, with the option chosen in each group, and with paths that hold from any folder."""
    values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    chosen = HydraConfig.get().runtime.choices
    values["choices"] = {group: chosen[group] for group in groups() if chosen.get(group)}
    return with_absolute_paths(values)


def with_absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    def absolute(section: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
        return section | {
            k: str(Path(str(section[k])).expanduser().absolute()) for k in keys if section.get(k)
        }

    return absolute(values, ("weights", "predictions")) | {"data": absolute(values.get("data") or {}, PATHS)}


def _folder_name(kind: str) -> str:
    """Sorts by time, is safe to paste into an override, and differs between commands started together."""
    if os.environ.get("RANK", "0") != "0":
        return ""  # Hydra creates this folder on every rank, and only rank 0 writes
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{kind}-{secrets.token_hex(2)}"


def _explain(error: Exception) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        return f"There is no {group} named '{option}'; {suggest(option, error.options)}"
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override.lstrip('+')}'; write KEY=VALUE, and quote unusual text as KEY=\"'a(b)'\"."
    first_line = str(error).splitlines()[0].replace("++", "").rstrip(".")
    if first_line.startswith("Ambiguous value"):
        return f"{first_line}; add -m to sweep over the values, or write a list as [a,b]."
    return f"{first_line}; `detlab list` shows the options."
