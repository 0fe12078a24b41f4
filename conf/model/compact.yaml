# @package _global_
# Our own small detector: points on three levels, one shared tower and task-aligned assignment.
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
  width: 96
  depth: 1
  score_threshold: 0.01
  hints:
    overlap_weight: 1.0
    nms_iou: 0.6
