"""Every model at its smallest. As a program under torchrun, it trains each for two steps into the folder given."""

import sys
from pathlib import Path

from tests.in_process import command

HEADS = {
    "retinanet": ["model.depth=1"],
    "ssd": [],
    "yolov1": ["model.convolutions=[16,16,16,16]"],
    "fast_yolo": ["model.convolutions=[16,8]"],
    "yolov2": [],
    "yolo9000": [],
    "yolov3": [],
    "yolov5": [],
    "efficientdet": ["model.depth=1"],
    "fcos": ["model.depth=1"],
    "centernet": ["model.head_width=16"],
}
MODELS = list(HEADS)


def tiny(model):
    backbone = "backbone=resnet18", "backbone.network=test_resnet", "backbone.pretrained=false"
    return (f"model={model}", *backbone, "model.width=16", *HEADS[model])


if __name__ == "__main__":
    data = "data.size=64", "data.train_images=8", "data.val_images=3", "data.batch_size=4"
    rest = "trainer.max_epochs=1", "trainer.accelerator=cpu", "logger=none", "model.score_threshold=0"
    for name in MODELS:
        command("train", *tiny(name), *data, *rest, f"hydra.run.dir={Path(sys.argv[1], name)}")
