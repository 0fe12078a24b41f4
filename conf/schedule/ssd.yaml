# SSD's, for a batch of 32: SGD, the rate dropping tenfold after 2/3 and 5/6 of 232 epochs.
optimizer: sgd
lr: 1.0e-3
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 5.0e-4
max_gradient_norm: null
epochs: 232
warmup: 0.01
max_warmup_steps: 500
decay: [0.666667, 0.833333]
ema: false
