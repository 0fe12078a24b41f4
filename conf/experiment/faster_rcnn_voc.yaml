# @package _global_
# Faster R-CNN with VGG-16 on VOC 07+12, trained jointly: 70,000 steps of one image.
defaults:
  - override /data: voc
  - override /model: faster_rcnn_vgg16
  - override /augment: flip
  - override /schedule: rcnn

metric: voc07/mAP
data:
  train: 2007_trainval+2012_trainval
  val: 2007_test
  size: 600
  resize: shortest
  max_size: 1000
  batch_size: 1
trainer:
  max_steps: 70000
schedule:
  decay: [0.714286]
model:
  hidden: [4096, 4096]
  dropout: 0.5
  hints:
    rpn_anchors: fixed
    rpn_min_anchors: 1
    rpn_anchor_sizes: [128, 256, 512]
    rpn_border_anchors: false
    rpn_candidates: 6000
    rpn_training_candidates: 12000
    rpn_training_count: 2000
