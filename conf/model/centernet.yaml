# @package _global_
# CenterNet: objects are the peaks of one fine heat map, with no anchors and no NMS (Zhou et al., 2019).
defaults:
  - /backbone: resnet18
  - /neck: upsampling
  - /loss: gaussian_focal
  - /box_loss: l1
  - /assigner: peak
  - /proposals: none
  - /roi: none
  - /nms: none
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: centernet
  level: 2  # stride 4
  width: 64
  head_width: 64
  score_threshold: 0.01
  hints:
    lr: 1.0e-3  # of schedule=auto; layers this narrow learn slowly at the usual rate
