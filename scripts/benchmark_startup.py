"""Time a job's overhead: from typing the command to the end of the first optimiser step, on warm caches.

python scripts/benchmark_startup.py [--repeats N] [KEY=VALUE ...]
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from detlab.runs import RunFolder

# So small that the step itself takes no time to speak of. W&B is part of the overhead.
SMALL = (
    "backbone=resnet18",
    "backbone.pretrained=false",
    "data.size=64",
    "data.batch_size=2",
    "model.width=32",
)
WAYS = {
    "a single run": ("hydra.run.dir=out/job",),
    "a job of a sweep": ("-m", "hydra.sweep.dir=out"),
    "a run on two ranks": ("trainer.devices=2", "hydra.run.dir=out/job"),
}


def seconds_to_first_step(arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        history = RunFolder(Path(folder, "out/job")).history
        command = [sys.executable, "-m", "detlab", "train", *SMALL, "trainer.log_every_n_steps=1", *arguments]
        started = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=os.environ | {"WANDB_MODE": "offline"}, stdout=subprocess.DEVNULL
        )
        while not (history.exists() and history.stat().st_size):
            if process.poll() is not None:
                sys.exit("The job ended before its first step.")
            time.sleep(0.02)
        seconds = time.perf_counter() - started
        process.send_signal(signal.SIGTERM)
        process.wait()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    for way, arguments in WAYS.items():
        times = [seconds_to_first_step([*arguments, *options.overrides]) for _ in range(options.repeats)]
        print(
            f"{way:20} {statistics.median(times):5.2f} s   (from {min(times):.2f} to {max(times):.2f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
