# @package _global_
# SPP-Net on VOC 07 as published, but on AlexNet, as ZF-5 has no weights: five scales, 300,000 steps of 128 regions.
defaults:
  - override /data: voc
  - override /model: sppnet
  - override /backbone: alexnet
  - override /augment: flip
  - override /schedule: rcnn

metric: voc07/mAP
data:
  train: 2007_trainval
  val: 2007_test
  size: 688
  resize: shortest
  max_size: null
  batch_size: 4
trainer:
  max_steps: 300000
schedule:
  lr: 1.0e-4
  decay: [0.833333]
model:
  hidden: [4096, 4096]
  dropout: 0.5
  samples: 32
  background_iou: 0.1
  ridge_samples: 20000
  hints:
    spp_scales: [0.698, 0.837, 1, 1.256, 1.744]  # 480, 576, 688, 864 and 1,200 px
