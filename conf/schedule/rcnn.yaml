# The region papers' on VOC: SGD, the rate dropping tenfold after three quarters of the run.
optimizer: sgd
lr: 1.0e-3
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 5.0e-4
max_gradient_norm: null
epochs: 16
warmup: 0.01
max_warmup_steps: 500
decay: [0.75]
ema: false
