# @package _global_
# DETR: a transformer's queries are matched to the objects, with no NMS (Carion et al., 2020). Give it weights=.
defaults:
  - /backbone: resnet50
  - /neck: none
  - /loss: cross_entropy
  - /box_loss: giou
  - /assigner: none
  - /proposals: none
  - /roi: none
  - /nms: none
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: detr
  level: 5  # stride 32
  width: 256
  heads: 8
  hidden: 2048
  encoder_layers: 6
  decoder_layers: 6
  queries: 100  # the most objects that it can find in an image
  dropout: 0.0  # the paper's 0.1 only slows a short run
  l1_weight: 5.0  # beside the box loss
  score_threshold: 0.01
  hints:
    lr: 1.0e-4  # of schedule=auto
    finetune_lr: 2.0e-4
    negatives: all
