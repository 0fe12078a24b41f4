"""A job that tells W&B what training does, with no torch: `python wandb_job.py FOLDER [KEY=JSON ...]`."""

import json
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

from detlab.cli.console import show_logs
from detlab.errors import Interrupted
from detlab.runs import RunFolder
from detlab.sweeps.outcomes import recorded
from detlab.training import wandb_run as module

LOGGER = {"mode": "auto", "project": "detlab", "entity": None, "group": None, "name": None, "tags": ()}


def job(folder, steps=(1, 2), classes=2, fault=None, timeouts=None, **logger):
    """The `fault` strikes after the first step."""
    vars(module).update(timeouts or {})
    run, names = RunFolder(Path(folder).absolute()), [f"class {number}" for number in range(classes)]
    with (
        recorded({"command": "train", "choices": {}}, run) as results,
        module.wandb_run(SimpleNamespace(**LOGGER | logger), run, {"seed": 0}) as wandb,
    ):
        for step in steps:
            if wandb:
                wandb.log({"step": step, "train/loss": 1 / step, "val/mAP": 0.1})
            if step == steps[0]:
                FAULTS.get(fault, lambda: None)()
        results |= {
            "mAP": 0.5,
            "timing": {"device": "CPU", "precision": "float32"},
            "per_class": dict.fromkeys(names, 0.5),
            "per_class_AP50": dict.fromkeys(names, 0.75),
            "per_class_objects": {name: number + 1 for number, name in enumerate(names)},
        }
        if wandb:
            curves = {name: [0.75] * 101 for name in names}
            module.log_results(wandb, results | {"pr_curves": curves}, run, images=False)


def _raise(error):
    raise error


def _helper_process():
    [pid] = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    print("helper", pid, flush=True)
    return int(pid)


FAULTS = {
    "error": lambda: _raise(RuntimeError("out of memory")),
    "sigterm": lambda: _raise(Interrupted(signal.SIGTERM)),
    "wait": lambda: (print("waiting", flush=True), signal.sigwait([signal.SIGUSR1])),
    "helper dies": lambda: os.kill(_helper_process(), signal.SIGKILL),
    "helper freezes": lambda: os.kill(_helper_process(), signal.SIGSTOP),
}

if __name__ == "__main__":
    show_logs()
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    options = {key: json.loads(value) for key, _, value in (word.partition("=") for word in sys.argv[2:])}
    try:
        job(sys.argv[1], **options)
    except Interrupted:
        sys.exit(128 + signal.SIGTERM)
