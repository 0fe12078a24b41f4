# @package _global_
# Faster R-CNN as first published, on one map of VGG-16 (Ren et al., 2015).
defaults:
  - /backbone: vgg16
  - /neck: none
  - /loss: cross_entropy
  - /box_loss: smooth_l1
  - /assigner: none
  - /proposals: rpn
  - /roi: pool
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: region
  min_level: 4
  max_level: 4
  width: backbone
  head: connected
  hidden: [1024, 1024]
  samples: 128  # the regions of an image that a step learns from
  positive_share: 0.25
  score_threshold: 0.01
  hints:
    nms_iou: 0.3
    smooth_l1_beta: 1.0
