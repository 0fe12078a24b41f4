# @package _global_
# YOLOv1 on VOC 07+12 as published: 448 px, 135 epochs in batches of 64.
defaults:
  - override /data: voc
  - override /model: yolov1
  - override /augment: yolo
  - override /schedule: yolov1

metric: voc07/mAP
data:
  train: 2007_trainval+2012_trainval
  val: 2007_test
  size: 448
  resize: stretch
  batch_size: 64
model:
  level: 5
  width: 1024
  convolutions: [1024, 1024, 1024, 1024]
  hidden: [4096]
  dropout: 0.5
backbone:
  frozen_stages: 0
