# @package _global_
# YOLOv5s: 7.2M parameters.
defaults:
  - yolov5
  - _self_
