# @package _global_
# Faster R-CNN's proposal network alone, scored by recall (Ren et al., 2015).
defaults:
  - /backbone: resnet50
  - /neck: fpn
  - /loss: bce
  - /box_loss: smooth_l1
  - /assigner: none
  - /proposals: rpn
  - /roi: none
  - /nms: none
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: proposer
  min_level: 2
  max_level: 5
  width: 256
  hints:
    metric: proposals/AR100
    max_dets: 1000
