defaults:
  - base
  - search
  - _self_
  - data: null

command: bench
weights: null  # a run folder, a checkpoint, an export, or published weights
device: auto  # cpu, cuda or cuda:N
precision: auto  # 32, bf16 or 16; by default as in validation

data: {}  # by default the run's own
