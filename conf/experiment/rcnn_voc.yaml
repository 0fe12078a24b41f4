# @package _global_
# R-CNN with AlexNet on VOC 07 as published: 227 px warps of 2,000 proposals, 70,000 steps of 128 regions.
defaults:
  - override /data: voc
  - override /model: rcnn
  - override /augment: flip
  - override /schedule: rcnn

metric: voc07/mAP
data:
  train: 2007_trainval
  val: 2007_test
  size: 375
  resize: shortest
  max_size: 500
  batch_size: 4
trainer:
  max_steps: 70000
schedule:
  decay: [0.285714, 0.571429, 0.857143]
backbone:
  frozen_stages: 0
model:
  hidden: [4096, 4096]
  dropout: 0.5
  ridge_samples: 20000
  hints:
    proposals: 2000
    warp_side: 227
    roi_size: 6
