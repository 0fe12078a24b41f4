"""The launcher for this machine. No two jobs share a device, so each one's FPS is its own."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence

from detlab.sweeps.folders import Job
from detlab.sweeps.placement import devices_of
from detlab.sweeps.supervisor import Ranks


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. A child asks torch, which alone knows how many it can use."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    if named == "" or not any(map(shutil.which, ("nvidia-smi", "rocm-smi"))):
        return []
    question = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]
    count = int(subprocess.run(question, capture_output=True, check=True).stdout.split()[-1])
    return [name.strip() for name in named.split(",")][:count] if named else list(map(str, range(count)))


class LocalLauncher:
    def __init__(self, gpus: Sequence[str]) -> None:
        self.gpus = list(gpus)
        self._given: dict[Job, list[str]] = {}

    def has_room(self, running: list[Job], job: Job | None = None) -> bool:
        if not running:
            return True
        # A job on the CPU has the machine to itself, since a GPU's job needs cores too.
        if any(map(self._on_cpu, [*running, job] if job else running)):
            return False
        return len(self._free(running)) >= (devices_of(job.config) if job else 1)

    def start(self, running: list[Job], job: Job) -> Ranks:
        """A job that asks for more GPUs than there are gets them all, and fails with the sentence for that."""
        self._given[job] = [] if self._on_cpu(job) else self._free(running)[: devices_of(job.config)]
        return Ranks(job.config, job.run, in_sweep=True, gpus=self._given[job])

    def _on_cpu(self, job: Job) -> bool:
        return not self.gpus or job.config["trainer"].get("accelerator") == "cpu"

    def _free(self, running: list[Job]) -> list[str]:
        return [gpu for gpu in self.gpus if not any(gpu in self._given[job] for job in running)]
