# EfficientDet's, for a batch of 64: SGD for 300 epochs, one of warm-up and then half a cosine.
optimizer: sgd
lr: 0.08
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 4.0e-5
max_gradient_norm: 10
epochs: 300
warmup: 0.003333
max_warmup_steps: null
decay: cosine
ema: true
warmup_lr_factor: 0.1
weight_decay_on: weights
