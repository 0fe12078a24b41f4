# @package _global_
# EfficientDet on COCO as published: 300 epochs in batches of 64. D0, or add model=efficientdet_d3.
defaults:
  - override /data: coco
  - override /model: efficientdet
  - override /augment: large_scale_jitter
  - override /schedule: efficientdet

data:
  size: ${model.hints.size}
  resize: longest
  batch_size: 64
backbone:
  frozen_stages: 0
  norm: sync
model:
  anchors: fixed
  hints:
    min_priors: 1
