# @package _global_
# Viola-Jones: a cascade of boosted Haar features that drops most windows early (Viola and Jones, 2001).
defaults:
  - /backbone: none
  - /neck: none
  - /loss: none
  - /box_loss: none
  - /assigner: none
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: flip
  - /schedule: none
  - _self_

model:
  name: viola_jones
  window: 20  # an object is scaled to the area of a square of this side
  scale_step: 1.25  # between the pyramid's levels
  step: 1  # pixels between windows
  shapes: auto  # windows for each class; auto goes by how much its boxes' shapes differ
  score_threshold: 0.01
  hints:
    accelerator: cpu
    precision: 32
    nms_iou: 0.3
