# CenterNet's, for a batch of 32: Adam, the rate dropping tenfold after 90 and 120 of 140 epochs.
optimizer: adam
lr: 1.25e-4
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 0
max_gradient_norm: null
epochs: 140
warmup: 0
max_warmup_steps: null
decay: [0.642857, 0.857143]
ema: false
