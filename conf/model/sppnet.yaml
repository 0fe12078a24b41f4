# @package _global_
# SPP-Net: proposals pooled from one feature map, then SVMs and box regression (He et al., 2014).
defaults:
  - /backbone: zfnet
  - /neck: none
  - /loss: cross_entropy
  - /box_loss: none
  - /assigner: none
  - /proposals: selective_search
  - /roi: spp
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: region_svms
  min_level: 4
  max_level: 4
  width: backbone
  head: connected
  hidden: [1024, 1024]
  samples: 128  # the regions of an image that a step learns from
  positive_share: 0.25
  tune_backbone: false  # unless it starts from random weights
  svm_cost: 0.001
  ridge: 1000
  score_threshold: 0.01
  hints:
    proposals: 2000
    nms_iou: 0.3
