# @package _global_
# A linear SVM on histograms of oriented gradients (Dalal and Triggs, 2005).
defaults:
  - /backbone: none
  - /neck: none
  - /loss: none
  - /box_loss: none
  - /assigner: none
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: flip
  - /schedule: none
  - _self_

model:
  name: hog_svm
  window: 64  # an object is scaled to the area of a square of this side
  scale_step: 1.15  # between the pyramid's levels
  cost: 0.01  # the SVM's C
  shapes: auto  # windows for each class; auto goes by how much its boxes' shapes differ
  score_threshold: 0.2
  hints:
    accelerator: cpu
    precision: 32
    nms_iou: 0.3
