# @package _global_
# Template matching: normalised cross-correlation with the means of clustered crops.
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
  name: template
  window: 24  # an object is scaled to the area of a square of this side
  scale_step: 1.15  # between the pyramid's levels
  step: 2  # pixels between windows
  templates: 4  # for each window
  shapes: auto  # windows for each class; auto goes by how much its boxes' shapes differ
  score_threshold: 0.3
  hints:
    accelerator: cpu
    precision: 32
    nms_iou: 0.3
