"""How an epoch's time and a run's peak memory grow with ten times the images, or ten times the objects in each.

    python scripts/benchmark_scaling.py [KEY=VALUE ...]

The model is small, so that the data's share shows. It needs Linux.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from generated import write_dataset

CASES = ((200, 10), (2000, 10), (200, 100), (200, 1000))  # images, and objects in each
RUN = (
    *(
        "model=compact",
        "backbone=test_resnet",
        "backbone.pretrained=false",
        "data.size=128",
        "data.batch_size=8",
    ),
    *("trainer.max_epochs=1", "data.workers=0", "logger=none", "data.root=data", "hydra.run.dir=run"),
)

if __name__ == "__main__":
    print("images  objects  seconds  peak MB")
    for images, objects in CASES:
        with tempfile.TemporaryDirectory() as folder:
            write_dataset(Path(folder, "data"), images, (480, 640), classes=3, objects=objects)
            program = [sys.executable, "-m", "detlab", "train", *RUN, *sys.argv[1:]]
            process = subprocess.Popen(
                program, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1000
            results = json.loads(Path(folder, "run/results.json").read_text())
            assert results["status"] == "finished", results
        print(f"{images:6} {objects:8} {results['train_seconds']:8.1f} {peak:8.0f}", flush=True)
