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
  samples: 256  # of an image's 300 proposals; the paper's 128 fill up with positives where objects are many
  hard_mining: true
  score_threshold: 0.01
  hints:
    dilated: true
    lr: 1.0e-3  # of schedule=auto; a vote over 49 bins moves slowly at the usual rate
    rpn_training_count: 300
