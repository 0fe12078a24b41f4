# As auto, with the rate rising for 30% of the run and then falling, and momentum moving against it.
defaults:
  - auto
  - _self_

decay: one_cycle
warmup: 0.3
max_warmup_steps: null
warmup_lr_factor: 0.04
momentum: 0.85
warmup_momentum: 0.95
