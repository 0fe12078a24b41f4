"""Time `detlab compare` on many runs, and its page in Chromium: python scripts/benchmark_compare.py RUN [COUNT]

The runs are copies of RUN, a finished training run, each with a learning rate, mAP and FPS of its own.
"""

import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from detlab.runs import RunFolder

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.browser import evaluate

REPEATS = 3


def copy_runs(source: RunFolder, sweep: Path, count: int) -> None:
    rng, config, results = random.Random(0), source.read_config(), source.read_results()
    for number in range(count):
        run = RunFolder(sweep / str(number))
        shutil.copytree(source.path, run.path, ignore=shutil.ignore_patterns("checkpoints", "wandb", "pred*"))
        run.write_config(config | {"schedule": config["schedule"] | {"lr": 10 ** rng.uniform(-5, -2)}})
        run.write_results(results | {name: results[name] * rng.uniform(0.5, 1) for name in ("mAP", "fps")})


def seconds_to_compare(sweep: Path) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "detlab", "compare", sweep], check=True, capture_output=True)
    return time.perf_counter() - start


def main(run: str, count: str = "200") -> None:
    with tempfile.TemporaryDirectory() as folder:
        sweep, page = Path(folder), Path(folder, "report.html")
        copy_runs(RunFolder(Path(run)), sweep, int(count))
        comparing = statistics.median(seconds_to_compare(sweep) for _ in range(REPEATS))
        opening = statistics.median(evaluate(page, "ms") / 1000 for _ in range(REPEATS))
        print(f"{count} runs: compare takes {comparing:.1f} s", end=", ")
        print(f"and its page of {page.stat().st_size / 1e6:.1f} MB opens in {opening:.2f} s.")


if __name__ == "__main__":
    main(*sys.argv[1:])
