"""Composing a command's config with Hydra, with Hydra's complaints as one sentence each."""

import argparse
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from detlab.cli.overrides import is_sweep, key_of, outputs_lie_in_dataset, prepare
from detlab.cli.starting_weights import StartingWeights, resolved_weights
from detlab.errors import DetlabError, missing_extra, suggest
from detlab.options import CONF, groups
from detlab.runs import RunFolder
from detlab.sweeps.placement import is_first

if TYPE_CHECKING:
    from detlab.sweeps.sweep import Sweep

type Task = Callable[[dict[str, Any], RunFolder], Any]

PATHS = ("root", "images", "annotations", "labelled_images")
TRAINING_HINTS = ("size", "epochs")  # what a file of conf/data/ may suggest to a new run
LAUNCHER_EXTRAS = {"submitit_slurm": "slurm", "submitit_local": "slurm", "ray": "ray"}


def run_with_hydra(
    command: str, arguments: Sequence[str], task: Task, on_sweep: Callable[[Sweep], Any] | None = None
) -> None:
    """Call `task` with the resolved config of conf/COMMAND.yaml, and the folder for its output.

    With -m, training's sweeper hands the whole sweep to `on_sweep`. Other commands do their jobs one by one.
    """
    if not on_sweep and "hydra/launcher" in map(key_of, arguments):
        raise DetlabError(
            f"Only training goes through a launcher; run `detlab {command}` without hydra/launcher."
        )
    if outputs_lie_in_dataset(arguments):
        raise DetlabError(
            "outputs/ would lie inside the dataset, and its pictures be taken for data; "
            "run this from another folder, or set hydra.run.dir to one outside it."
        )
    calls: list[tuple[Any, ...]] = []
    starting = StartingWeights()

    # The work is done after Hydra has returned, or Hydra would print its own preface to every error.
    def hydra_task(config: DictConfig, sweeper: Any = None) -> None:
        if sweeper:
            calls.append((on_sweep, _sweep(config, sweeper, starting)))
        elif "sweep" in config or "hydra/launcher" in map(key_of, arguments):
            raise DetlabError(
                "Launchers and the sweep settings only affect a sweep; add -m, or leave them out."
            )
        else:
            calls.append(
                (task, plain_config(config, starting), RunFolder(Path(HydraConfig.get().runtime.output_dir)))
            )

    OmegaConf.register_new_resolver("folder_name", _folder_name, use_cache=True, replace=True)
    OmegaConf.register_new_resolver("times", lambda a, b: a * b, replace=True)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or Hydra prints the error itself, and exits
    typed, sys.argv = sys.argv, [f"detlab {command}", *prepare(arguments)]
    try:
        with _explained(), _help_texts_unchecked():
            if command == "train" and not is_sweep(arguments):
                sys.argv += starting.implied(sys.argv[1:])
            hydra.main(str(CONF), command, version_base="1.3")(hydra_task)()
    finally:
        sys.argv = typed
    for function, *values in calls:
        if command in ("eval", "export", "bench"):
            for hint in TRAINING_HINTS:
                if f"data.{hint}" not in map(key_of, arguments):
                    values[0]["data"].pop(hint, None)
        function(*values)


def _sweep(master: DictConfig, sweeper: Any, starting: StartingWeights) -> Sweep:
    from detlab.sweeps.settings import SweepSettings
    from detlab.sweeps.sweep import Sweep

    loader = sweeper.hydra_context.config_loader
    section = OmegaConf.to_container(master.get("sweep") or OmegaConf.create(), resolve=True)
    settings = SweepSettings.parse(cast(dict[str, Any], section), "sweep")
    if OmegaConf.to_container(master.hydra.sweep)["subdir"] != "${hydra.job.num}":  # type: ignore[index, call-overload]
        raise DetlabError("A sweep names each job's folder after its settings; leave hydra.sweep.subdir out.")
    overrides = OverridesParser.create(loader).parse_overrides(
        [*prepare(sweeper.params, sweep=True), *sweeper.arguments]
    )

    def compose_for_hydra(job_overrides: list[str]) -> DictConfig:
        def load(words: list[str]) -> DictConfig:
            with _explained():
                return loader.load_sweep_config(master, [*starting.implied(words), *words])

        if not settings.if_used:
            return load(job_overrides)
        group_of = {word: key_of(word).partition(".")[0] for word in job_overrides}
        own = load([word for word in job_overrides if group_of[word] not in settings.if_used])
        unused = [group for group in settings.if_used if own.hydra.runtime.choices.get(group) == "none"]
        return load([word for word in job_overrides if group_of[word] not in unused])

    def compose(job_overrides: list[str]) -> dict[str, Any]:
        config = compose_for_hydra(job_overrides)
        HydraConfig.instance().set_config(config)
        with _explained():
            own = OmegaConf.masked_copy(config, [str(key) for key in config if key not in ("hydra", "sweep")])
            return plain_config(own, starting)

    return Sweep(
        path=Path(str(master.hydra.sweep.dir)).expanduser().resolve(),
        space=list({override.key_or_group: override for override in overrides}.values()),  # the last one wins
        settings=settings,
        compose=compose,
        launcher=master.hydra.launcher,
        context=sweeper.hydra_context,
        compose_for_hydra=compose_for_hydra,
    )


def plain_config(config: DictConfig, starting: StartingWeights) -> dict[str, Any]:
    """Resolved, with the option chosen in each group, and with paths that hold from any folder."""
    values = cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))
    values.get("model", {}).pop("hints", None)  # the other groups have taken theirs
    chosen = HydraConfig.get().runtime.choices
    values["choices"] = {group: chosen[group] for group in groups() if group != "sweep" and chosen.get(group)}
    return starting.applied(with_absolute_paths(values), HydraConfig.get().overrides.task)


def with_absolute_paths(values: dict[str, Any]) -> dict[str, Any]:
    def absolute(section: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
        return section | {
            k: str(Path(str(section[k])).expanduser().absolute()) for k in keys if section.get(k)
        }

    if isinstance(values.get("loss", {}).get("hierarchy"), str):
        values = values | {"loss": absolute(values["loss"], ["hierarchy"])}
    data = absolute(values.get("data") or {}, ["root"])
    for key in ("images", "annotations"):
        if data.get("root") and data.get(key) and (under_root := Path(data["root"], str(data[key]))).exists():
            data[key] = str(under_root)
    if values.get("weights"):
        values = values | {"weights": resolved_weights(str(values["weights"]))}
    return absolute(values, ["predictions", "source"]) | {"data": absolute(data, PATHS)}


def _folder_name(kind: str) -> str:
    """Sorts by time, is safe to paste into an override, and differs between commands started together."""
    if not is_first():
        return ""  # Hydra creates this folder on every rank, and only rank 0 writes
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{kind}-{secrets.token_hex(2)}"


@contextmanager
def _help_texts_unchecked() -> Iterator[None]:
    """argparse insists that a help text is a string, and one of Hydra 1.3's is a lazy object."""
    parser: Any = argparse.ArgumentParser
    parser._check_help = lambda *_: None
    try:
        yield
    finally:
        del parser._check_help  # the inherited one shows again


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        group, _, option = (getattr(error, "missing_cfg_file", None) or "").rpartition("/")
        if group == "hydra/launcher" and option in LAUNCHER_EXTRAS:
            raise missing_extra("This launcher", LAUNCHER_EXTRAS[option]) from error
        raise DetlabError(_explain(error)) from error
    except OSError as error:
        raise DetlabError(f"Cannot use {error.filename} ({error.strerror}); check the path.") from error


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
