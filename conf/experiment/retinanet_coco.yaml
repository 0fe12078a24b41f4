# @package _global_
# RetinaNet-R50-FPN on COCO as published: 800 by 1333, 90,000 steps of 16 images.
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
    min_priors: 1
trainer:
  max_steps: 90000
