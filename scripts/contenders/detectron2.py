"""Detectron2's RetinaNet and Faster R-CNN, as its model zoo configures them."""

from detectron2 import model_zoo
from detectron2.modeling import build_model
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage

from contenders.turns import Turns


def prepare(examples):
    return [
        {
            "image": e.image,
            "instances": Instances(e.image.shape[1:], gt_boxes=Boxes(e.boxes), gt_classes=e.labels),
        }
        for e in examples
    ]


turns = Turns()
config = model_zoo.get_config(f"COCO-Detection/{turns.work.model}_R_50_FPN_1x.yaml")
config.MODEL.DEVICE = turns.work.device
config.MODEL.PIXEL_STD = [
    57.0,
    57.0,
    57.0,
]  # its published backbone holds this scale, and a random one doesn't
config.MODEL.RESNETS.STRIDE_IN_1X1 = False  # the same ResNet as the others'
model = build_model(config).train()
with EventStorage():
    turns.train(model, prepare, lambda batch: sum(model(batch).values()))
