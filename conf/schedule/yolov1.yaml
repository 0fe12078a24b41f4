# YOLOv1's, for a batch of 64: SGD warmed from 1e-3, then 75, 30 and 30 epochs at 1e-2, 1e-3 and 1e-4.
optimizer: sgd
lr: 0.01
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 5.0e-4
max_gradient_norm: null
epochs: 135
warmup: 0.02
max_warmup_steps: null
decay: [0.555556, 0.777778]
ema: false
warmup_lr_factor: 0.1
