# @package _global_
# FCOS-R50-FPN on COCO as published: 800 by 1333, 12 epochs in batches of 16.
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
model:
  hints:
    resnet_weights: tv_in1k  # the papers' rates suit these, and not timm's newer ones
