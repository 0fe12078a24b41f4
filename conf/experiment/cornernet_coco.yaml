# @package _global_
# CornerNet on COCO as published: 500,000 steps of 49 images.
defaults:
  - override /data: coco
  - override /model: cornernet
  - override /augment: centernet
  - override /schedule: cornernet

data:
  size: 511
  resize: longest
  batch_size: 49
trainer:
  max_steps: 500000
model:
  pull_weight: 0.1
  push_weight: 0.1
  gap_penalty: 0
  hints:
    heat_prior: 0.1
