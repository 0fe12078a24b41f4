"""Time `detlab check`, and the part of it that precedes training, on a dataset shaped like COCO's.

    python scripts/benchmark_check.py FOLDER_OF_JPEGS [--images 100000]

The dataset links to those photographs again and again, so they are read from the page cache.
"""

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from detlab.data.check.boxes import warn_of_labels
from detlab.data.holdout import subset
from detlab.data.images import upright_size
from detlab.data.pipeline.resize import Resize
from detlab.data.source import Source
from detlab.data.splits import load_splits

BOXES_PER_IMAGE = 7.3


def write_dataset(root: Path, photographs: list[Path], count: int) -> None:
    rng, sizes = np.random.default_rng(0), [upright_size(path) for path in photographs]
    images, objects = [], []
    (root / "train").mkdir(parents=True)
    for number in range(count):
        height, width = sizes[number % len(sizes)]
        (root / f"train/{number}.jpg").symlink_to(photographs[number % len(sizes)])
        images.append({"id": number, "file_name": f"{number}.jpg", "height": height, "width": width})
        for box in rng.uniform(0, 0.5, (rng.poisson(BOXES_PER_IMAGE), 4)) * [width, height, width, height]:
            objects.append(
                {"image_id": number, "category_id": len(objects) % 80, "bbox": box.round(2).tolist()}
            )
    categories = [{"id": number} for number in range(80)]
    (root / "train.json").write_text(
        json.dumps({"images": images, "annotations": objects, "categories": categories})
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder) / "data"
        write_dataset(root, sorted(arguments.photographs.resolve().glob("*.jpg")), arguments.images)
        splits = load_splits(Source(format="coco", root=root, val="all"))
        start = time.perf_counter()
        warn_of_labels(splits.train, subset(splits.val, 5000, seed=0), Resize(512))
        print(f"Before training, {len(splits.train.labels):,} boxes: {time.perf_counter() - start:.2f} s")

        command = [
            sys.executable,
            "-m",
            "detlab",
            "check",
            f"data.root={root}",
            f"hydra.run.dir={folder}/out",
        ]
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        print(f"detlab check, {arguments.images:,} images: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
