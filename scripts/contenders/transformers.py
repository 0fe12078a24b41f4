"""transformers' DETR."""

import torch
from torchvision.ops import box_convert
from transformers import DetrConfig, DetrForObjectDetection

from contenders.turns import CLASSES, Turns


def prepare(examples):
    extent = examples[0].boxes.new_tensor(turns.work.size[::-1] * 2)
    labels = [
        {"boxes": box_convert(e.boxes / extent, "xyxy", "cxcywh"), "class_labels": e.labels} for e in examples
    ]
    return {"pixel_values": torch.stack([each.image for each in examples]) / 128 - 1, "labels": labels}


turns = Turns()
model = DetrForObjectDetection(DetrConfig(num_labels=CLASSES, auxiliary_loss=True)).to(turns.work.device)
turns.train(model.train(), prepare, lambda batch: model(**batch).loss)
