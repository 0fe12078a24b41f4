# @package _global_
# YOLOv5, size s: cross-stage partial blocks, several anchors and cells an object, and CIoU (Jocher, 2020).
defaults:
  - /backbone: cspdarknet
  - /neck: csp_pan
  - /loss: bce
  - /box_loss: ciou
  - /assigner: side_ratio
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: yolov5
  width: 128
  anchors: kmeans  # clustered from the training data, as many as are listed below; or fixed, as listed
  anchor_sizes: [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
  box_weight: 0.05
  class_weight: 0.5
  objectness_weight: 1.0
  score_threshold: 0.001
  hints:
    size: 640
    depth_multiple: 0.33
    width_multiple: 0.5
    overlap_weight: 1.0
    nms_iou: 0.6
