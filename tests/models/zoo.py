"""Every model at its smallest. As a program under torchrun, it trains each for two steps into the folder given."""

import sys
from pathlib import Path

from tests.in_process import command

HEADS = {
    "retinanet": ["model.depth=1"],
    "ssd": [],
    "ssdlite": [],
    "yolov1": ["model.convolutions=[16,16,16,16]"],
    "fast_yolo": ["model.convolutions=[16,8]"],
    "yolov2": [],
    "yolo9000": [],
    "yolov3": [],
    "yolov5": [],
    "efficientdet": ["model.depth=1"],
    "fcos": ["model.depth=1"],
    "compact": [],
    "centernet": ["model.head_width=16"],
    "sliding_cnn": [],
}
REGION = ["model.samples=16", "proposals.count=20"]
CONNECTED = [*REGION, "model.hidden=[16,16]"]
MASKS = [*CONNECTED, "model.mask_width=8", "model.mask_depth=2"]
REGION_HEADS = {
    "rcnn": [*CONNECTED, "roi.side=32"],
    "sppnet": CONNECTED,
    "fast_rcnn": CONNECTED,
    "faster_rcnn": CONNECTED,
    "faster_rcnn_c4": REGION,
    "rfcn": REGION,
    "cascade_rcnn": CONNECTED,
    "mask_rcnn": MASKS,
    "cascade_mask_rcnn": MASKS,
    "detectors": CONNECTED,
    "rpn": [],
}
CORNER_HEADS = {
    "cornernet": [],
    "cornernet_squeeze": [],
    "cornernet_saccade": ["model.view=95", "model.crops=3"],
}
DECODER = ["model.heads=2", "model.hidden=16", "model.decoder_layers=2", "model.queries=20"]
QUERY_HEADS = {"detr": [*DECODER, "model.encoder_layers=1"], "rtdetr": DECODER}
DENSE_MODELS, REGION_MODELS = list(HEADS), list(REGION_HEADS)
CORNER_MODELS, QUERY_MODELS = list(CORNER_HEADS), list(QUERY_HEADS)
SETTINGS = HEADS | REGION_HEADS | CORNER_HEADS | QUERY_HEADS
MODELS = list(SETTINGS)
CLASSICAL = ["template", "viola_jones", "hog_svm", "dpm"]
UNLEARNED = ["selective_search", "edge_boxes"]


def tiny(model):
    backbone = "backbone=resnet18", "backbone.network=test_resnet", "backbone.pretrained=false"
    return (f"model={model}", *backbone, "model.width=16", *SETTINGS[model])


if __name__ == "__main__":
    data = "data.size=64", "data.train_images=8", "data.val_images=3", "data.batch_size=4"
    rest = "trainer.max_epochs=1", "trainer.accelerator=cpu", "logger=none"
    for name in MODELS + UNLEARNED:
        words = [f"model={name}"] if name in UNLEARNED else tiny(name)
        threshold = [] if name in ("rpn", *UNLEARNED) else ["model.score_threshold=0"]
        command("train", *words, *threshold, *data, *rest, f"hydra.run.dir={Path(sys.argv[1], name)}")
