"""Running detlab's commands inside the test's own process, which spares the seconds that torch takes to load."""

import contextlib
import io
import logging

import pytest

from detlab.cli.main import main
from detlab.runs import RunFolder
from tests.commands import TINY


def command(*arguments, status=0):
    """Run `detlab ARGUMENTS`, check its exit status, and return all that it printed."""
    logger, output = logging.getLogger("detlab"), io.StringIO()
    before = logger.handlers, logger.propagate, logger.level
    try:
        with (
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
            pytest.raises(SystemExit) as ended,
        ):
            main(list(map(str, arguments)))
    finally:
        logger.handlers, logger.propagate = before[:2]
        logger.setLevel(before[2])
    assert ended.value.code == status, output.getvalue()
    return output.getvalue()


def train_arguments(folder, *overrides):
    """The tiniest run on the CPU: two epochs of two steps, on shapes unless the overrides name other data."""
    own_data = any(str(override).startswith("data.root") for override in overrides)
    tiny = [override for override in TINY if not (own_data and "_images=" in override)]
    length = (
        [] if any(str(o).startswith(("time", "trainer.max")) for o in overrides) else ["trainer.max_epochs=2"]
    )
    return [
        "train",
        *tiny,
        "logger=none",
        "trainer.accelerator=cpu",
        *length,
        f"hydra.run.dir={folder}",
        *overrides,
    ]


def train(folder, *overrides, status=0):
    command(*train_arguments(folder, *overrides), status=status)
    return RunFolder(folder)
