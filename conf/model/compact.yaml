# @package _global_
# Our own small detector, for a few hundred images and a few minutes: points, one tower and task-aligned assignment.
defaults:
  - /backbone: mobilenet
  - /neck: fpn
  - /loss: quality_focal
  - /box_loss: giou
  - /assigner: task_aligned
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: compact
  min_level: 3
  max_level: 5
  width: 64
  depth: 1
  norm: true
  size: 1
  score_threshold: 0.01
  hints:
    lr: 2.0e-3
    nms_iou: 0.6
