# @package _global_
# CornerNet-Squeeze: the same on fire modules, a level coarser (Law et al., 2019).
defaults:
  - /backbone: hourglass
  - /neck: auto
  - /loss: gaussian_focal
  - /box_loss: smooth_l1
  - /assigner: none
  - /proposals: none
  - /roi: none
  - /nms: soft_gaussian
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: cornernet
  level: 3  # stride 8
  width: backbone  # that of the backbone's map at this level
  branch_kernel: 1
  min_iou: 0.3  # sets the radius around a corner in which a false one costs less
  pull_weight: 1.0  # the papers' 0.1 takes a long run to tell objects apart
  push_weight: 1.0
  corners: 100  # of each kind, that are paired
  max_gap: 0.5  # between the embeddings of a pair
  gap_penalty: 1.0  # a pair's score is multiplied by exp(-penalty * gap); the papers have 0
  score_threshold: 0.01
  hints:
    lr: 1.0e-3  # of schedule=auto
    smooth_l1_beta: 1.0
    necks: {hourglass: own_widths}
    hourglass: squeeze
