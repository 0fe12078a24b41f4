# @package _global_
# Fast YOLO on VOC 07+12 as published: YOLOv1's recipe with the small network.
defaults:
  - override /data: voc
  - override /model: fast_yolo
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
  width: 512
  convolutions: [1024, 1024, 1024]
  hidden: [256, 4096]
  dropout: 0.5
backbone:
  frozen_stages: 0
