"""`resume=RUN`: the run's own config, changed only in ways that its checkpoint would not undo."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from detlab.cli.compose import with_absolute_paths
from detlab.cli.overrides import key_of, prepare
from detlab.errors import DetlabError
from detlab.runs import RunFolder

CHANGEABLE = (
    *("time", "trainer.max_epochs", "trainer.max_steps"),
    *("trainer.devices", "trainer.num_nodes", "trainer.accelerator", "trainer.accumulate_grad_batches"),
    *("data.root", "data.images", "data.annotations", "data.labelled_images", "data.workers", "logger.mode"),
)


def resumed_run(arguments: Sequence[str]) -> tuple[dict[str, Any], RunFolder]:
    for key in map(key_of, arguments):
        if key not in ("resume", *CHANGEABLE):
            raise DetlabError(
                f"'{key}' can't change in a resumed run; start a new one, or keep to {', '.join(CHANGEABLE)}."
            )
    try:
        overrides = OverridesParser.create().parse_overrides(
            [o for o in prepare(arguments) if key_of(o) != "data"]
        )
    except HydraException as error:
        raise DetlabError("An override can't be read; write each as KEY=VALUE.") from error
    changes = {override.key_or_group: override.value() for override in overrides}
    path = Path(str(changes.pop("resume"))).expanduser()
    run = RunFolder(path.absolute().parents[1] if path.name == "last.ckpt" else path)
    config = run.read_config()
    if config.get("command") != "train":
        raise DetlabError(f"{run.path} is not a training run; give the folder that holds checkpoints/.")
    for key, value in changes.items():
        section, _, name = key.rpartition(".")
        (config[section] if section else config)[name] = value
    return with_absolute_paths(config), run
