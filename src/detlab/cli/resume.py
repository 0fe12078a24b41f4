"""`resume=RUN`: the run's own config, changed only in ways that its checkpoint would not undo."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from detlab.cli.compose import with_absolute_paths
from detlab.cli.overrides import key_of, prepare
from detlab.errors import DetlabError
from detlab.runs import RunFolder
from detlab.sweeps.outcomes import in_use, results_of
from detlab.sweeps.placement import is_first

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
    if run.best.exists() and not run.last.exists():
        raise DetlabError(
            f"{run.last} is missing, and starting again would overwrite best.ckpt; restore it, or start a new run."
        )
    for key, value in changes.items():
        section, _, name = key.rpartition(".")
        (config[section] if section else config)[name] = value
    return with_absolute_paths(config), run


@contextmanager
def undone_if_refused(run: RunFolder) -> Iterator[None]:
    """A resumption that fails before it has saved anything, as a mistyped one does, leaves the run as it was."""
    ours = is_first() and run.last.exists() and not in_use(run)
    config, results, saved_at = run.read_config(), results_of(run), ours and run.last.stat().st_mtime_ns
    try:
        yield
    except DetlabError:
        if ours and run.last.stat().st_mtime_ns == saved_at and not in_use(run):
            run.write_config(config)
            if results.get("status") in ("finished", "interrupted"):
                run.write_results(results)
        raise
