# @package _global_
# YOLOv5n: 1.9M parameters.
defaults:
  - yolov5
  - _self_

model:
  width: 64
  hints:
    depth_multiple: 0.33
    width_multiple: 0.25
