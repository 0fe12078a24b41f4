# @package _global_
# YOLOv3 on COCO as published: 320 to 608 px, scored at 416, 500,000 steps of 64 images.
defaults:
  - override /data: coco
  - override /model: yolov3
  - override /augment: yolo_multiscale
  - override /schedule: yolov3

metric: AP50
data:
  size: 416
  resize: stretch
  batch_size: 64
model:
  anchors: fixed
backbone:
  frozen_stages: 0
  norm: batch
trainer:
  max_steps: 500000
