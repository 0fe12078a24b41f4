# @package _global_
# Faster R-CNN on ResNet's fourth stage, with the fifth as its head (He et al., 2016).
defaults:
  - /backbone: resnet50
  - /neck: none
  - /loss: cross_entropy
  - /box_loss: smooth_l1
  - /assigner: none
  - /proposals: rpn
  - /roi: align
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: region
  min_level: 4
  max_level: 4
  width: backbone
  head: last_stage
  samples: 64  # the regions of an image that a step learns from
  positive_share: 0.25
  score_threshold: 0.01
