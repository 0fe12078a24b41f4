"""From what the user typed to overrides that Hydra reads as they were meant."""

import re
from collections.abc import Sequence
from pathlib import Path

from hydra.core.override_parser.types import Quote, QuotedString

from detlab.cli.offering import offer
from detlab.options import groups

TEXT_KEYS = {
    *("data.root", "data.train", "data.val", "data.images", "data.annotations", "data.classes"),
    "data.labelled_images",
    "source",
    *("weights", "predictions", "resume", "logger.name", "logger.group", "hydra.run.dir", "hydra.sweep.dir"),
}

MULTIRUN = {"-m", "--multirun"}


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def is_sweep(arguments: Sequence[str]) -> bool:
    chosen = any(key_of(argument) == "sweep" and argument != "sweep=null" for argument in arguments)
    return chosen or bool(MULTIRUN & set(arguments))


def outputs_lie_in_dataset(arguments: Sequence[str]) -> bool:
    """Whether the default output folder is wanted, and is under `data.root`."""
    typed = {key_of(argument): argument.partition("=")[2] for argument in arguments}
    if "data.root" not in typed or typed.keys() & {"hydra.run.dir", "hydra.sweep.dir", "--cfg"}:
        return False
    return (Path.cwd() / "outputs").is_relative_to(Path(typed["data.root"]).expanduser().resolve())


def prepare(arguments: Sequence[str], sweep: bool = False) -> list[str]:
    """Hydra's own flags come first, since it refuses overrides on both sides of one."""
    flags = [argument for argument in arguments if argument.startswith("-") or "=" not in argument]
    sweep = sweep or is_sweep(arguments)
    overrides = [_prepared(argument, sweep) for argument in arguments if argument not in flags]
    keys = set(map(key_of, overrides))
    if sweep and "hydra.sweep.dir" not in keys:  # Hydra would ignore the one folder that was named
        overrides = [re.sub(r"^hydra\.run\.dir=", "hydra.sweep.dir=", override) for override in overrides]
    if keys & {"data.root", "data.annotations"} and "data" not in keys:
        overrides.insert(0, "data=auto")
    if "--cfg" in map(key_of, flags):  # Hydra refuses the two together
        flags = [flag for flag in flags if flag not in MULTIRUN]
    return flags + overrides


def _prepared(argument: str, sweep: bool) -> str:
    key, _, value = argument.partition("=")
    for name in re.findall(r"[\w.-]+", value) if key in groups() else ():
        offer(key, name)
    if key.lstrip("+") in TEXT_KEYS and value != "null" and not value.startswith(("'", '"', "['", '["')):
        value = _as_text(key, value, sweep)
    if (
        key.startswith(("~", "hydra.", "hydra/"))
        or (key.startswith("+") and "." not in key)
        or key in groups()
    ):
        return f"{key}={value}"
    # Our own checks know every key that applies, and can suggest the one that was meant; Hydra's know neither.
    return f"++{key.lstrip('+')}={value}"


def _as_text(key: str, value: str, sweep: bool) -> str:
    """Quoted, or Hydra would refuse letters beyond ASCII, brackets and `=`, and read 007 as a number."""
    if (
        value.startswith("[")
        and value.endswith("]")
        and key.lstrip("+") in ("data.train", "data.val", "data.classes")
    ):
        lists = value[1:-1].split("],[") if sweep else [value[1:-1]]
        return ",".join(
            f"[{','.join(_quoted(item.strip()) for item in items.split(','))}]" for items in lists
        )
    return (
        ",".join(map(_quoted, value.split(","))) if sweep and not key.startswith("hydra.") else _quoted(value)
    )


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
