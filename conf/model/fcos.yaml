# @package _global_
# FCOS: no anchors; each point predicts its distances to four sides, and its centre-ness (Tian et al., 2019).
defaults:
  - /backbone: resnet50
  - /neck: fpn
  - /loss: focal
  - /box_loss: giou
  - /assigner: centre
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: fcos
  min_level: 3
  max_level: 7
  width: 256
  depth: 4
  score_threshold: 0.05
  hints:
    extra_levels_from: neck
    overlap_weight: 1.0
    nms_iou: 0.6
