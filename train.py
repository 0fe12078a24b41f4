"""Train a detector: `python train.py model=retinanet neck=fpn`. The same as `detlab train`."""

import sys

from detlab.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
