# CornerNet's: Adam, the rate dropping tenfold for the last tenth of the run.
optimizer: adam
lr: 2.5e-4
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 0
max_gradient_norm: null
epochs: 200
warmup: 0
max_warmup_steps: null
decay: [0.9]
ema: false
