# @package _global_
# Adaptive search for the best metric, over the learning rate and whatever else the command line varies.
sweep:
  trials: 20
  parallel: 8  # more at once would learn less from each other
  against_fps: false
  seed: 0

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      schedule.lr: tag(log, interval(3e-5, 3e-3))
