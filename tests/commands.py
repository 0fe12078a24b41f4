"""Running detlab as its user does: in a process of its own, here under a temporary home folder."""

import os
import subprocess
import sys
from pathlib import Path

TINY = (
    *("backbone=resnet18", "backbone.network=test_resnet", "backbone.pretrained=false"),
    *("model.width=16", "model.depth=1", "data.size=64", "data.train_images=16", "data.val_images=5"),
    "data.batch_size=8",
)
DETLAB = (sys.executable, "-m", "detlab")
TIMEOUT = 600  # seconds; only a hang takes this long


def environment(folder: Path, **variables):
    """W&B and the hub's client keep their files in `folder`, and reach no server."""
    home = folder / "home"
    home.mkdir(parents=True, exist_ok=True)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SLURM_", "RAY_", "WANDB_", "XDG_", "HF_"))
    }
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HF_HUB_OFFLINE": "1"}
    offline["RAY_USAGE_STATS_ENABLED"] = "0"
    own = {"HOME": home, "USERPROFILE": home, "CUDA_VISIBLE_DEVICES": ""} | variables
    return inherited | offline | {name: str(value) for name, value in own.items()}


def start(folder: Path, *arguments, program=DETLAB, **variables):
    """Start `detlab ARGUMENTS` in `folder`, in a session of its own. Keywords are environment variables."""
    return subprocess.Popen(
        [*program, *map(str, arguments)],
        cwd=folder,
        env=environment(folder, **variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )


def finish(process, status=0):
    """Wait for a process from `start`, check its exit status, and return all that it printed."""
    try:
        output, _ = process.communicate(timeout=TIMEOUT)
    finally:
        process.kill()
    assert process.returncode == status, f"exit status {process.returncode}, after:\n{output}"
    return output


def detlab(folder: Path, *arguments, status=0, **variables):
    """Run `detlab ARGUMENTS` in `folder` to its end, and return all that it printed."""
    return finish(start(folder, *arguments, **variables), status)
