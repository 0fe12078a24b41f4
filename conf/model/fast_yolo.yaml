# @package _global_
# Fast YOLO: YOLOv1 with 9 convolutions instead of 24 (Redmon et al., 2016).
defaults:
  - /backbone: fast_yolo
  - /neck: none
  - /loss: squared_error
  - /box_loss: l2
  - /assigner: responsible
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: yolov1
  grid: 7
  boxes_per_cell: 2
  level: 4  # stride 16; the paper's is 5
  width: 256
  convolutions: [256, 256, 64]
  halving: pooling
  hidden: auto  # or the fully connected layers' sizes, such as [4096], which start at random
  dropout: 0.0
  box_weight: 5.0
  score_threshold: 0.005
  hints:
    size: 448
    overlap_weight: 1.0
