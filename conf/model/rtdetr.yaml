# @package _global_
# RT-DETR-R18: selected queries, deformable attention and denoising, with no NMS (Zhao et al., 2024).
defaults:
  - /backbone: resnet_vd
  - /neck: hybrid
  - /loss: varifocal
  - /box_loss: giou
  - /assigner: none
  - /proposals: none
  - /roi: none
  - /nms: none
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: rtdetr
  min_level: 3
  max_level: 5
  width: 256
  heads: 8
  hidden: 1024
  decoder_layers: 3
  points: 4  # that each head reads of each level
  queries: 300  # the most objects that it can find in an image
  denoising: 100  # disturbed copies of the objects to give back, in training
  l1_weight: 5.0  # beside the box loss
  score_threshold: 0.01
  hints:
    size: 640
    resize: stretch
    lr: 5.0e-4  # of schedule=auto
