"""The `detlab` command. It imports only what the chosen command needs."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from detlab import __version__
from detlab.cli.console import show_logs
from detlab.errors import DetlabError, Interrupted, suggest

COMMANDS = {
    "train": "Train a detector, or a grid of them with -m.",
    "fetch": "Download the pretrained weights of a run or a sweep, for machines with no network.",
    "eval": "Score a run's weights, or a file of predictions.",
    "predict": "Find objects in images and videos.",
    "export": "Write a model for ONNX Runtime or OpenVINO, in float or INT8.",
    "bench": "Time a model or an export on this machine.",
    "check": "Count what is in a dataset, and list what is wrong with it.",
    "download": "Fetch VOC, COCO, BCCD or part of Open Images from the publisher.",
    "compare": "Compare runs: a table, and a report of mAP against FPS.",
    "list": "Show every option of every config group.",
}


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    debug = "--debug" in arguments
    show_logs()
    # No library reports to its makers on our account.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        _dispatch([argument for argument in arguments if argument != "--debug"])
    except DetlabError as error:
        if debug:
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Interrupted as interruption:
        sys.exit(128 + interruption.signal_number)
    sys.exit(0)


def _dispatch(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help", "help"):
        commands = "\n".join(f"  {command:9}{summary}" for command, summary in COMMANDS.items())
        print(
            f"usage: detlab COMMAND [KEY=VALUE ...] [--debug]\n\n{commands}\n\n`detlab COMMAND --help` says more."
        )
    elif name == "--version":
        print(__version__)
    elif name not in COMMANDS:
        raise DetlabError(f"There is no command '{name}'; {suggest(name, COMMANDS)}")
    else:
        command = import_module(f"detlab.cli.{name}")
        if {"-h", "--help"} & set(rest):
            print(command.__doc__)
        else:
            command.main(rest)
