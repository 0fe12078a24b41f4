# @package _global_
# Five seeds of each setting, to see how much of a gap is noise.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: range(5)
