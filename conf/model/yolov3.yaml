# @package _global_
# YOLOv3: three levels of three anchors, with logistic objectness and classes (Redmon and Farhadi, 2018).
defaults:
  - /backbone: darknet53
  - /neck: yolov3
  - /loss: bce
  - /box_loss: l2
  - /assigner: shape
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: yolov3
  width: 256
  anchors: kmeans  # clustered from the training data, as many as are listed below; or fixed, as listed
  anchor_sizes: [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]
  ignore_iou: 0.7
  box_weight: 0.5
  score_threshold: 0.005
  hints:
    size: 416
    nms_iou: 0.45
