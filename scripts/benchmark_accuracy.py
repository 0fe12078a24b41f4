"""The mAP that Ultralytics reaches in a time, by our evaluator and on our splits, to set beside `experiment=fast`.

    python scripts/benchmark_accuracy.py DATASET --ultralytics PYTHON [--size 320] [--seconds 300] [--seeds 0 1 2]

The default network starts from random weights. `--network yolo11n.pt` starts from Ultralytics' COCO weights.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from detlab.data.source import Source
from detlab.data.splits import load_splits
from detlab.evaluation.predictions import read_predictions
from detlab.evaluation.scores import score


def write_as_yolo(root: Path, folder: Path) -> None:
    splits = load_splits(Source(format="auto", root=root))
    for name, table in (("train", splits.train), ("val", splits.val)):
        for kind in ("images", "labels"):
            (folder / kind / name).mkdir(parents=True)
        for row in range(len(table)):
            image, objects = Path(table.images.name(row)).absolute(), table.objects_of(row)
            (folder / "images" / name / f"{row}{image.suffix}").symlink_to(image)
            corners = (table.boxes[objects] / np.tile(table.sizes[row, ::-1], 2)).clip(0, 1)
            boxes = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
            np.savetxt(folder / "labels" / name / f"{row}.txt", np.c_[table.labels[objects], boxes], "%g")
    names = list(splits.train.classes.names)
    (folder / "data.yaml").write_text(
        json.dumps({"train": "images/train", "val": "images/val", "names": names})
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("root", type=Path)
    parser.add_argument("--ultralytics", type=os.path.abspath, required=True, help="the Python that has it")
    parser.add_argument("--network", default="yolo11n.yaml")
    parser.add_argument("--size", default="320")
    parser.add_argument("--seconds", default="300")
    parser.add_argument("--seeds", nargs="+", default=["0"])
    options = parser.parse_args()
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as temporary:
            write_as_yolo(options.root, folder := Path(temporary))
            words = temporary, options.network, options.size, options.seconds, seed
            program = [options.ultralytics, "-m", "contenders.ultralytics", *words]
            subprocess.run(program, cwd=Path(__file__).parent, stdout=sys.stderr, check=True)
            truth = load_splits(Source(format="yolo", root=folder)).val
            metrics = score(truth, read_predictions(folder / "predictions.json", truth)).metrics
        print(f"seed {seed}: mAP {metrics['mAP']:.3f}, AP50 {metrics['AP50']:.3f}", flush=True)


if __name__ == "__main__":
    main()
