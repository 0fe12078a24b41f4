# @package _global_
# YOLOv5x: 86.7M parameters.
defaults:
  - yolov5
  - _self_

model:
  width: 320
  hints:
    depth_multiple: 1.33
    width_multiple: 1.25
