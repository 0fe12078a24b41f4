# @package _global_
# YOLOv2 on VOC 07+12 as published: 320 to 608 px, scored at 416, 160 epochs in batches of 64.
defaults:
  - override /data: voc
  - override /model: yolov2
  - override /augment: yolo_multiscale
  - override /schedule: yolov2

metric: voc07/mAP
data:
  train: 2007_trainval+2012_trainval
  val: 2007_test
  size: 416
  resize: stretch
  batch_size: 64
model:
  anchors: fixed
  box_weight: 0.5
  hints:
    narrow_passthrough: true
backbone:
  frozen_stages: 0
