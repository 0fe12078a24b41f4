# @package _global_
# Faster R-CNN on a feature pyramid (Ren et al., 2015; Lin et al., 2017).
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
  samples: 128  # the regions of an image that a step learns from
  positive_share: 0.25
  score_threshold: 0.01
