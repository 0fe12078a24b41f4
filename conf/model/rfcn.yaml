# @package _global_
# R-FCN: regions vote in position-sensitive maps, with hard example mining (Dai et al., 2016).
defaults:
  - /backbone: resnet50
  - /neck: none
  - /loss: cross_entropy
  - /box_loss: smooth_l1
  - /assigner: none
  - /proposals: rpn
  - /roi: position_sensitive
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: region
  min_level: 4
  max_level: 4
  width: 1024
  head: voting
  per_class_boxes: false
  samples: 128  # the regions of an image that a step learns from
  hard_mining: true
  score_threshold: 0.01
  hints:
    dilated: true
    nms_iou: 0.3
    rpn_training_count: 300
