# @package _global_
# Fast R-CNN with VGG-16 on VOC 07 as published: 40,000 steps of 2 images and 64 regions each.
defaults:
  - override /data: voc
  - override /model: fast_rcnn
  - override /augment: flip
  - override /schedule: rcnn

metric: voc07/mAP
data:
  train: 2007_trainval
  val: 2007_test
  size: 600
  resize: shortest
  max_size: 1000
  batch_size: 2
trainer:
  max_steps: 40000
model:
  hidden: [4096, 4096]
  dropout: 0.5
  samples: 64
  background_iou: 0.1
  hints:
    proposals: 2000
