# @package _global_
# R-CNN: a network on each warped proposal, then SVMs and box regression (Girshick et al., 2014).
defaults:
  - /backbone: alexnet
  - /neck: none
  - /loss: cross_entropy
  - /box_loss: none
  - /assigner: none
  - /proposals: selective_search
  - /roi: warp
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: region_svms
  min_level: 5
  max_level: 5
  width: backbone
  head: connected
  hidden: [1024, 1024]
  samples: 32  # the regions of an image that a step learns from
  positive_share: 0.25
  svm_cost: 0.001
  ridge: 1000
  score_threshold: 0.01
  hints:
    proposals: 300
    nms_iou: 0.3
