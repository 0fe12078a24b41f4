# @package _global_
# YOLOv5l: 46.6M parameters.
defaults:
  - yolov5
  - _self_

model:
  width: 256
  hints:
    depth_multiple: 1.0
    width_multiple: 1.0
