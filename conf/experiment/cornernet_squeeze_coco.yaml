# @package _global_
# CornerNet-Squeeze on COCO as published: 500,000 steps of 55 images.
defaults:
  - override /data: coco
  - override /model: cornernet_squeeze
  - override /augment: centernet
  - override /schedule: cornernet

data:
  size: 511
  resize: longest
  batch_size: 55
trainer:
  max_steps: 500000
model:
  pull_weight: 0.1
  push_weight: 0.1
  gap_penalty: 0
  corners: 20
  hints:
    heat_prior: 0.1
