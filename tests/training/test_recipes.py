import pytest
import yaml

from detlab.datamodules.base import DetectionDataModule
from detlab.models.parts import BUILT_IN, complete_architecture
from detlab.training.config import TrainConfig
from tests.in_process import command
from tests.options import options

# Input size, batch, peak rate, length in steps or else epochs, and metric.
PUBLISHED = {
    "ssd_voc": (300, 32, 1e-3, 120_000, "voc07/mAP"),
    "ssd512_voc": (512, 32, 1e-3, 120_000, "voc07/mAP"),
    "ssd_coco": (300, 32, 1e-3, 400_000, "mAP"),
    "yolov1_voc": (448, 64, 1e-2, 135, "voc07/mAP"),
    "fast_yolo_voc": (448, 64, 1e-2, 135, "voc07/mAP"),
    "yolov2_voc": (416, 64, 1e-3, 160, "voc07/mAP"),
    "yolo9000_coco": (416, 64, 1e-4, 242_200, "mAP"),
    "yolov3_coco": (416, 64, 1e-3, 500_000, "AP50"),
    "yolov5_coco": (640, 64, 1e-2, 300, "mAP"),
    "efficientdet_coco": (512, 64, 0.08, 300, "mAP"),
    "retinanet_coco": (800, 16, 1e-2, 12, "mAP"),
    "fcos_coco": (800, 16, 1e-2, 12, "mAP"),
    "centernet_coco": (512, 32, 1.25e-4, 140, "mAP"),
    "detr_coco": ((480, 800), 64, 1e-4, 300, "mAP"),
    "rtdetr_coco": (640, 16, 1e-4, 72, "mAP"),
    "cornernet_coco": (511, 49, 2.5e-4, 500_000, "mAP"),
    "cornernet_squeeze_coco": (511, 55, 2.5e-4, 500_000, "mAP"),
    "cornernet_saccade_coco": (1020, 24, 2.5e-4, 500_000, "mAP"),
    "rcnn_voc": (375, 4, 1e-3, 70_000, "voc07/mAP"),
    "sppnet_voc": (688, 4, 1e-4, 300_000, "voc07/mAP"),
    "fast_rcnn_voc": (600, 2, 1e-3, 40_000, "voc07/mAP"),
    "faster_rcnn_voc": (600, 1, 1e-3, 70_000, "voc07/mAP"),
    "rfcn_voc": (600, 2, 1e-3, 110_000, "voc07/mAP"),
    "rpn_coco": (800, 16, 0.02, 12, "proposals/AR100"),
    **{
        f"{model}_coco": (800, 16, 0.02, 12, "mAP")
        for model in (
            "faster_rcnn",
            "faster_rcnn_c4",
            "cascade_rcnn",
            "mask_rcnn",
            "cascade_mask_rcnn",
            "detectors",
        )
    },
}


def recipe(name, *overrides):
    printed = command("train", f"experiment={name}", *overrides, "--cfg=job", "--resolve")
    values = yaml.safe_load(printed)
    values["model"].pop("hints", None)
    return TrainConfig.parse(values | {"choices": {}})


@pytest.mark.parametrize("name", [name for name in options("experiment") if name != "fast"])
def test_each_recipe_is_the_published_one_and_every_part_takes_its_settings(name):
    config = recipe(
        name, *["data.labelled_images=imagenet", "loss.hierarchy=9k.tree"] * (name == "yolo9000_coco")
    )
    complete_architecture({kind: getattr(config, kind) for kind in BUILT_IN})
    data = DetectionDataModule(config.augment, **config.data.model_dump()).settings
    length = config.trainer.max_steps or config.schedule.epochs
    assert (data.size, data.batch_size, config.schedule.lr, length, config.metric) == PUBLISHED[name]


def test_efficientdets_recipe_takes_the_size_of_the_model_chosen():
    assert recipe("efficientdet_coco", "model=efficientdet_d3").data.size == 896
