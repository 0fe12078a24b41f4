# @package _global_
# A grid of backbones, with three seeds each.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      backbone: mobilenet,resnet18,resnet50
      seed: 0,1,2
