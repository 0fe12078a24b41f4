# YOLOv2's, for a batch of 64: SGD, the rate dropping tenfold after 60 and 90 of 160 epochs.
optimizer: sgd
lr: 1.0e-3
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 5.0e-4
max_gradient_norm: null
epochs: 160
warmup: 0.1
max_warmup_steps: 1000
decay: [0.375, 0.5625]
ema: false
