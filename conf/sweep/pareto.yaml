# @package _global_
# Adaptive search for the front of accuracy against FPS, over backbone, input size, width and learning rate.
defaults:
  - optuna
  - _self_

sweep:
  trials: 40
  against_fps: true

hydra:
  sweeper:
    params:
      backbone: mobilenet,resnet18,resnet50
      data.size: 256,384,512,640
      model.width: 64,128,256
