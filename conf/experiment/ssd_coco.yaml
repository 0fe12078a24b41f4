# @package _global_
# SSD300-VGG16 on COCO as published: 400,000 steps of 32 images.
defaults:
  - override /data: coco
  - override /model: ssd
  - override /augment: ssd
  - override /schedule: ssd

data:
  size: 300
  resize: stretch
  batch_size: 32
backbone:
  frozen_stages: 0
schedule:
  decay: [0.7, 0.9]
trainer:
  max_steps: 400000
model:
  anchors: fixed
  anchor_sizes: [0.07, 0.15, 0.33, 0.51, 0.69, 0.87, 1.05]
  hints:
    min_priors: 1
