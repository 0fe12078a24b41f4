# @package _global_
# YOLOv5m: 21.2M parameters.
defaults:
  - yolov5
  - _self_

model:
  width: 192
  hints:
    depth_multiple: 0.67
    width_multiple: 0.75
