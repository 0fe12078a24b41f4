"""Time each `augment=` option: milliseconds of one core for an image, from its file to its place in a batch.

python scripts/benchmark_augment.py DATASET [--masks]
"""

import argparse
import logging
import time
from itertools import islice

import hydra
import torch

from detlab.data.pipeline.augment import Augment
from detlab.datamodules.base import DetectionDataModule
from detlab.ops.tuning import tune_process
from detlab.options import CONF

SIZES = (320, 640)
IMAGES = 80


def milliseconds(augment: Augment, root: str, size: int, masks: bool) -> float:
    # Two images to a step, so that a multi-scale option draws several sizes.
    data = DetectionDataModule(augment, root=root, train="all", val="all", size=size, batch_size=2, workers=0)
    data.setup("fit")
    if masks:
        data.ask_for_masks()
    batches = iter(data.train_dataloader())
    next(batches)
    start = time.process_time()
    images = sum(len(batch.rows) for batch in islice(batches, IMAGES // 2))
    return 1000 * (time.process_time() - start) / images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root")
    parser.add_argument("--masks", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # nothing is scored, so it is no matter that the splits overlap
    tune_process()
    torch.set_num_threads(1)
    print(f"{'':20}", *(f"{size:6}" for size in SIZES))
    with hydra.initialize_config_dir(str(CONF / "augment"), version_base="1.3"):
        for path in sorted((CONF / "augment").glob("*.yaml")):
            augment = Augment(**hydra.compose(path.stem))
            times = (milliseconds(augment, arguments.root, size, arguments.masks) for size in SIZES)
            print(f"{path.stem:20}", *(f"{each:6.1f}" for each in times))


if __name__ == "__main__":
    main()
