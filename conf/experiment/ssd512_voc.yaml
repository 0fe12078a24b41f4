# @package _global_
# SSD512-VGG16 on VOC 07+12 as published: 120,000 steps of 32 images.
defaults:
  - override /data: voc
  - override /model: ssd512
  - override /augment: ssd
  - override /schedule: ssd

max_dets: 200
metric: voc07/mAP
data:
  train: 2007_trainval+2012_trainval
  val: 2007_test
  size: 512
  resize: stretch
  batch_size: 32
backbone:
  frozen_stages: 0
trainer:
  max_steps: 120000
model:
  anchors: fixed
  hints:
    min_priors: 1
