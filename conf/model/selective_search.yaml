# @package _global_
# Selective search alone, scored by recall. It learns nothing (Uijlings et al., 2013).
defaults:
  - /backbone: none
  - /neck: none
  - /loss: none
  - /box_loss: none
  - /assigner: none
  - /proposals: selective_search
  - /roi: none
  - /nms: none
  - /augment: none
  - /schedule: auto
  - _self_

model:
  name: proposer
  hints:
    metric: proposals/AR100
    max_dets: 2000
    size: 500
