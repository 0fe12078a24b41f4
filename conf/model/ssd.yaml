# @package _global_
# SSD300: default boxes on six levels with a predictor each, and hard negative mining (Liu et al., 2016).
defaults:
  - /backbone: vgg16
  - /neck: ssd_extra
  - /loss: cross_entropy
  - /box_loss: smooth_l1
  - /assigner: iou
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: ssd
  width: 256
  anchors: auto  # reach down to small objects; fixed keeps them as set below, and kmeans fits them all
  anchor_sizes: [0.1, 0.2, 0.37, 0.54, 0.71, 0.88, 1.05]  # shares of data.size: each level's, and one more
  anchor_aspects: [[2], [2, 3], [2, 3], [2, 3], [2], [2]]
  score_threshold: 0.01
  hints:
    size: 300
    resize: stretch
    atrous_fc: true
    ssd_tail: ssd300
    smooth_l1_beta: 1.0
    negative_iou: 0.5
    best_prior: claimed
    nms_iou: 0.45
