# @package _global_
# Cascade R-CNN: three stages, each trained on better boxes than the last (Cai and Vasconcelos, 2018).
defaults:
  - /backbone: resnet50
  - /neck: fpn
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
  min_level: 2
  max_level: 5
  width: 256
  head: connected
  hidden: [1024, 1024]
  ious: [0.5, 0.6, 0.7]
  cascade: cascade  # or the paper's baselines: iterative, integral
  per_class_boxes: false
  samples: 128  # the regions of an image that a step learns from
  positive_share: 0.25
  score_threshold: 0.01
