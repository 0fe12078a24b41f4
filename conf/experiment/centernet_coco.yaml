# @package _global_
# CenterNet-ResNet-18 on COCO as published: 512 px, 140 epochs in batches of 32.
defaults:
  - override /data: coco
  - override /model: centernet
  - override /augment: centernet
  - override /schedule: centernet

data:
  size: 512
  resize: longest
  batch_size: 32
backbone:
  frozen_stages: 0
  norm: batch
model:
  hints:
    resnet_weights: tv_in1k  # the papers' rates suit these, and not timm's newer ones
    neck_dcn: v2
    heat_prior: 0.1
