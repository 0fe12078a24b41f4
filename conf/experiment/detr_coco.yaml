# @package _global_
# DETR-R50 on COCO as published: 480 to 800 px, 300 epochs in batches of 64.
defaults:
  - override /data: coco
  - override /model: detr
  - override /augment: flip
  - override /schedule: detr

data:
  size: [480, 800]
  resize: shortest
  max_size: 1333
  batch_size: 64
augment:
  iou_crop: true  # in place of the paper's random crops
  size_multiple: 32
model:
  dropout: 0.1
  hints:
    resnet_weights: tv_in1k  # the papers' rates suit these, and not timm's newer ones
