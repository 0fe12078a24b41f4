# @package _global_
# Faster R-CNN R50-C4 on COCO as published: 800 by 1333, 12 epochs in batches of 16.
defaults:
  - override /data: coco
  - override /model: faster_rcnn_c4
  - override /augment: flip
  - override /schedule: 1x

data:
  size: 800
  resize: shortest
  max_size: 1333
  batch_size: 16
schedule:
  lr: 0.02
model:
  samples: 512
  score_threshold: 0.05
  hints:
    resnet_weights: tv_in1k  # the papers' rates suit these, and not timm's newer ones
    proposals: 1000
    rpn_anchors: fixed
    rpn_min_anchors: 1
    rpn_training_candidates: 12000
    rpn_training_count: 2000
    rpn_candidates: 6000
    roi_size: 14
