# @package _global_
# RetinaNet: anchors on P3 to P7, two shared towers and the focal loss (Lin et al., 2017).
defaults:
  - /backbone: resnet50
  - /neck: fpn
  - /loss: focal
  - /box_loss: smooth_l1
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: retinanet
  min_level: 3
  max_level: 7
  width: 256
  depth: 4
  anchor_scale: auto  # a level's smallest anchor, in strides; auto goes below 4 where the objects are small
  anchor_octaves: 3
  anchor_ratios: [0.5, 1.0, 2.0]
  positive_iou: 0.5
  negative_iou: 0.4
  score_threshold: 0.01
  nms_iou: 0.5
