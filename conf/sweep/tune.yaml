# @package _global_
# Adaptive search over the recipe: learning rate, weight decay, augmentation and box loss.
defaults:
  - optuna
  - _self_

sweep:
  trials: 30

hydra:
  sweeper:
    params:
      schedule.weight_decay: tag(log, interval(1e-4, 0.2))
      augment: flip,standard
      box_loss: smooth_l1,giou
