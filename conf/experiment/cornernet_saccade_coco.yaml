# @package _global_
# CornerNet-Saccade on COCO as published: 500,000 steps of 24 images, each seen through two windows.
defaults:
  - override /data: coco
  - override /model: cornernet_saccade
  - override /augment: centernet
  - override /schedule: cornernet

data:
  size: 1020
  resize: longest
  batch_size: 24
trainer:
  max_steps: 500000
model:
  pull_weight: 0.1
  push_weight: 0.1
  gap_penalty: 0
  corners: 12
  crops: 30
  hints:
    heat_prior: 0.1
