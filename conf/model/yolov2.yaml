# @package _global_
# YOLOv2: five clustered anchors on one level, with a passthrough (Redmon and Farhadi, 2017).
defaults:
  - /backbone: darknet19
  - /neck: passthrough
  - /loss: cross_entropy
  - /box_loss: l2
  - /assigner: shape
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: yolov2
  width: 1024
  anchors: kmeans  # clustered from the training data, as many as are listed below; or fixed, as listed
  anchor_sizes: [[42.24, 55.36], [102.08, 128.32], [161.92, 259.2], [303.04, 154.88], [359.68, 320.32]]
  ignore_iou: 0.6
  anchor_pull_images: 12800
  box_weight: 2  # Darknet's is 0.5, at which a short run can't place small objects within their cells
  score_threshold: 0.005
  hints:
    size: 416
    nms_iou: 0.45
    narrow_passthrough: false
