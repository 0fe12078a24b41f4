# @package _global_
# R-FCN with ResNet-50 on VOC 07+12, trained jointly: 110,000 steps of 2 images.
defaults:
  - override /data: voc
  - override /model: rfcn
  - override /augment: flip
  - override /schedule: rcnn

metric: voc07/mAP
data:
  train: 2007_trainval+2012_trainval
  val: 2007_test
  size: 600
  resize: shortest
  max_size: 1000
  batch_size: 2
trainer:
  max_steps: 110000
schedule:
  decay: [0.727273]
model:
  samples: 128
  hints:
    rpn_anchors: fixed
    rpn_min_anchors: 1
    rpn_anchor_sizes: [128, 256, 512]
    rpn_border_anchors: false
    rpn_candidates: 6000
    rpn_training_candidates: 6000
    nms_iou: 0.3
    interpolate_bins: false
    subcells: 1
    smooth_l1_beta: 1.0
    resnet_weights: tv_in1k
