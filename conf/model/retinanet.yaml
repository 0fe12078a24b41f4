# @package _global_
# RetinaNet: anchors on P3 to P7, two shared towers and the focal loss (Lin et al., 2017).
defaults:
  - /backbone: resnet50
  - /neck: fpn
  - /loss: focal
  - /box_loss: smooth_l1
  - /assigner: iou
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: retinanet
  min_level: 3
  max_level: 7
  width: 256
  depth: 4
  anchors: auto  # reach down to small objects; fixed keeps them as set below, and kmeans fits them all
  anchor_scale: 4  # a level's smallest anchor, in strides
  anchor_octaves: 3
  anchor_ratios: [0.5, 1.0, 2.0]
  score_threshold: 0.01
