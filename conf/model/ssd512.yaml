# @package _global_
# SSD512: a larger input and a seventh level.
defaults:
  - ssd
  - _self_

model:
  anchor_sizes: [0.07, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1.05]
  anchor_aspects: [[2], [2, 3], [2, 3], [2, 3], [2, 3], [2], [2]]
  hints:
    size: 512
    ssd_tail: ssd512
