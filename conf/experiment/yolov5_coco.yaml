# @package _global_
# YOLOv5s on COCO as published: from scratch, mosaics of 640 px, 300 epochs in batches of 64.
defaults:
  - override /data: coco
  - override /model: yolov5
  - override /augment: mosaic
  - override /schedule: yolov5

data:
  size: 640
  resize: longest
  batch_size: 64
augment:
  square: true
model:
  anchors: fixed
backbone:
  frozen_stages: 0
  pretrained: false
