# @package _global_
# RT-DETR-R18 on COCO as published: stretched to 640 px, 72 epochs in batches of 16.
defaults:
  - override /data: coco
  - override /model: rtdetr
  - override /augment: ssd
  - override /schedule: rtdetr

data:
  size: 640
  resize: stretch
  batch_size: 16
augment:
  multiscale: [0.75, 1.25]
  size_multiple: 32
backbone:
  frozen_stages: 0
  norm: batch
