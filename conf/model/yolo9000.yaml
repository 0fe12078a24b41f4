# @package _global_
# YOLO9000: YOLOv2 with a tree of classes, learning from images without boxes too (Redmon and Farhadi, 2017).
defaults:
  - /backbone: darknet19
  - /neck: passthrough
  - /loss: wordtree
  - /box_loss: l2
  - /assigner: shape
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: yolo9000
  width: 1024
  anchors: kmeans  # clustered from the training data, as many as are listed below; or fixed, as listed
  anchor_sizes: [[25, 37], [96, 138], [295, 308]]
  ignore_iou: 0.6
  anchor_pull_images: 12800
  box_weight: 2  # Darknet's is 0.5, at which a short run can't place small objects within their cells
  score_threshold: 0.005
  hints:
    size: 416
    nms_iou: 0.45
    narrow_passthrough: false
