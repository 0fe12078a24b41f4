# @package _global_
# Edge Boxes alone, scored by recall. It learns nothing (Zitnick and Dollár, 2014).
defaults:
  - /backbone: none
  - /neck: none
  - /loss: none
  - /box_loss: none
  - /assigner: none
  - /proposals: edge_boxes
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
