# @package _global_
# RetinaNet-R50-FPN on COCO as published: 800 by 1333, 12 epochs in batches of 16.
defaults:
  - override /data: coco
  - override /model: retinanet
  - override /augment: flip
  - override /schedule: 1x

data:
  size: 800
  resize: shortest
  max_size: 1333
  batch_size: 16
model:
  anchors: fixed
  score_threshold: 0.05
  hints:
    resnet_weights: tv_in1k  # the papers' rates suit these, and not timm's newer ones
    min_priors: 1
