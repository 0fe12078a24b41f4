"""Install detlab as its users would, each way in a new environment outside the checkout, and try it there.

    python scripts/check_install.py [wheel] [git] [EXTRA ...]

`wheel` and `git` have only the base dependencies; `git` installs the latest commit. An extra is added to the wheel.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).absolute().parents[1]
SHORT = "data.size=64 data.train_images=8 data.val_images=4"
TINY = f"{SHORT} model=compact backbone.pretrained=false trainer.max_steps=2"
RUN = f"train {TINY} logger=none hydra.run.dir=run"
BASE = [
    f"train model=retinanet neck=fpn {SHORT} trainer.max_steps=2",
    f"train {TINY} trainer.devices=2 trainer.accelerator=cpu",
    f"train -m {TINY} seed=0,1",
]
TRIALS = {
    "wheel": BASE,
    "git": BASE,
    "region": [f"train {SHORT} model=rcnn backbone.pretrained=false proposals.count=20 trainer.max_steps=1"],
    "classical": [f"train {SHORT} model=hog_svm trainer.max_epochs=1"],
    "onnx": [RUN, "export weights=run format=onnx"],
    "openvino": [RUN, "export weights=run format=openvino"],
    "optuna": [f"train {TINY} sweep=optuna sweep.trials=2"],
    "ray": [f"train -m {TINY} seed=0,1 hydra/launcher=ray"],
    "slurm": [f"train -m {TINY} seed=0,1 hydra/launcher=submitit_local"],
    "dashboard": [
        "-c 'import wandb_workspaces.workspaces, wandb_workspaces.reports.v2'"
    ],  # the rest needs a server
}
QUIET = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "RAY_USAGE_STATS_ENABLED": "0"}


def call(folder: Path, *program: object) -> None:
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "RAY_ADDRESS")
    }
    done = subprocess.run(
        [*map(str, program)], cwd=folder, env=inherited | QUIET, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, program))}\n{(done.stdout + done.stderr)[-2000:]}")


def try_out(name: str, wheel: Path, folder: Path) -> None:
    requirement = {"wheel": wheel, "git": f"git+{REPOSITORY.as_uri()}"}.get(name, f"{wheel}[{name}]")
    call(folder, sys.executable, "-m", "venv", "env")
    programs = folder / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    call(folder, programs / "python", "-m", "pip", "install", "--no-compile", requirement)
    for line in TRIALS[name]:
        call(folder, programs / ("python" if line.startswith("-c") else "detlab"), *shlex.split(line))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ways", nargs="*", choices=TRIALS, help="by default every one")
    ways, failed = parser.parse_args().ways or TRIALS, False
    with tempfile.TemporaryDirectory() as temporary:
        call(REPOSITORY, sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", temporary)
        for name in ways:
            start, folder = time.perf_counter(), Path(temporary, name)
            folder.mkdir()
            try:
                try_out(name, next(Path(temporary).glob("*.whl")), folder)
                print(f"ok      {name} ({time.perf_counter() - start:.0f} s)", flush=True)
            except RuntimeError as error:
                failed = True
                print(f"FAILED  {name}: {error}", flush=True)
            shutil.rmtree(folder)  # each holds gigabytes
    sys.exit(failed)


if __name__ == "__main__":
    main()
