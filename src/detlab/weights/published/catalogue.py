"""The published detectors that `weights=` knows by name. Reading this needs no torch."""

import re
from pathlib import Path
from typing import NamedTuple

TORCHVISION = "https://download.pytorch.org/models/"
EFFDET = "https://github.com/rwightman/efficientdet-pytorch/releases/download/v0.1/"


class Entry(NamedTuple):
    model: str  # our option that it becomes
    publisher: str
    licence: str
    url: str | None = None  # None on the Hugging Face hub


def _torchvision(model: str, file: str) -> Entry:
    return Entry(model, "torchvision", "BSD-3-Clause", TORCHVISION + file)


def _effdet(name: str, ending: str) -> Entry:
    return Entry(name.removeprefix("tf_"), "effdet", "Apache-2.0", f"{EFFDET}{name}{ending}.pth")


CATALOGUE = {
    "facebook/detr-resnet-50": Entry("detr", "Hugging Face", "Apache-2.0"),
    "facebook/detr-resnet-101": Entry("detr", "Hugging Face", "Apache-2.0"),
    "PekingU/rtdetr_r18vd": Entry("rtdetr", "Hugging Face", "Apache-2.0"),
    "PekingU/rtdetr_r34vd": Entry("rtdetr", "Hugging Face", "Apache-2.0"),
    "PekingU/rtdetr_r50vd": Entry("rtdetr_r50", "Hugging Face", "Apache-2.0"),
    "retinanet_resnet50_fpn": _torchvision("retinanet", "retinanet_resnet50_fpn_coco-eeacb38b.pth"),
    "fcos_resnet50_fpn": _torchvision("fcos", "fcos_resnet50_fpn_coco-99b0c9b7.pth"),
    "ssd300_vgg16": _torchvision("ssd", "ssd300_vgg16_coco-b556d3b4.pth"),
    "ssdlite320_mobilenet_v3_large": _torchvision(
        "ssdlite", "ssdlite320_mobilenet_v3_large_coco-a79551df.pth"
    ),
    "fasterrcnn_resnet50_fpn": _torchvision("faster_rcnn", "fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"),
    "maskrcnn_resnet50_fpn": _torchvision("mask_rcnn", "maskrcnn_resnet50_fpn_coco-bf2d0c1e.pth"),
    **{
        name: _effdet(name, ending)
        for name, ending in {
            "efficientdet_d0": "-f3276ba8",
            "efficientdet_d1": "-bb7e98fe",
            "tf_efficientdet_d0": "_34-f153e0cf",
            "tf_efficientdet_d1": "_40-a30f94af",
            "tf_efficientdet_d2": "_43-8107aa99",
            "tf_efficientdet_d3": "_47-0b525f35",
            "tf_efficientdet_d4": "_49-f56376d9",
            "tf_efficientdet_d5": "_51-c79f9be6",
            "tf_efficientdet_d6": "_52-4eda3773",
            "tf_efficientdet_d7": "_53-6d1d7a95",
        }.items()
    },
}

_FILE_SUFFIXES = (".ckpt", ".pth", ".pt", ".bin", ".safetensors")


def is_name(weights: str) -> bool:
    """Whether it names published weights. A local path comes first, and a slip in one never goes to the hub."""
    if Path(weights).exists():
        return False
    on_hub = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", weights) and not weights.endswith(_FILE_SUFFIXES)
    return weights in CATALOGUE or bool(on_hub and not Path(weights).parent.exists())
