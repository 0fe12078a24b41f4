# @package _global_
# FCOS-R50-FPN on COCO as published: 800 by 1333, 90,000 steps of 16 images.
defaults:
  - override /data: coco
  - override /model: fcos
  - override /augment: flip
  - override /schedule: 1x

data:
  size: 800
  resize: shortest
  batch_size: 16
  max_size: 1333
backbone:
  frozen_stages: 2
  norm: frozen
trainer:
  max_steps: 90000
