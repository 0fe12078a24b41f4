# @package _global_
# SSDLite: SSD on MobileNetV3 with separable convolutions, the light choice for CPUs (Howard et al., 2019).
defaults:
  - /backbone: mobilenet_ssd
  - /neck: ssdlite_extra
  - /loss: cross_entropy
  - /box_loss: smooth_l1
  - /assigner: iou
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: ssdlite
  width: 256
  anchors: auto  # reach down to small objects; fixed keeps them as set below, and kmeans fits them all
  anchor_sizes: [0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0]  # shares of data.size: each level's, and one more
  anchor_aspects: [[2, 3], [2, 3], [2, 3], [2, 3], [2, 3], [2, 3]]
  score_threshold: 0.01
  hints:
    size: 320
    resize: stretch
    lr: 1.0e-3  # of schedule=auto; layers this narrow learn slowly at the usual rate
    finetune_lr: 5.0e-4
    smooth_l1_beta: 1.0
    negative_iou: 0.5
    best_prior: claimed
    nms_iou: 0.55
