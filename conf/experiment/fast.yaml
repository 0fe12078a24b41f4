# @package _global_
# The most accuracy from a few hundred images in a few minutes; the place to start on your own data.
defaults:
  - override /model: compact

time: 5m
data:
  size: 416
backbone:
  frozen_stages: 3
assigner:
  priors_per_object: 6
  beta: 3.0
schedule:
  optimizer: muon
  lr: 4.0e-3
  backbone_lr_factor: 0.06
  weight_decay: 0.2
  warmup: 0.05
