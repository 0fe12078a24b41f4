# YOLOv5's, for a batch of 64: Nesterov SGD for 300 epochs, the rate falling linearly to 1%.
optimizer: sgd
lr: 0.01
backbone_lr_factor: 1.0
momentum: 0.937
weight_decay: 5.0e-4
max_gradient_norm: 10
epochs: 300
warmup: 0.01
max_warmup_steps: null
decay: linear
ema: true
nesterov: true
warmup_momentum: 0.8
final_lr_factor: 0.01
weight_decay_on: weights
