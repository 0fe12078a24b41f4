# YOLOv3's, for a batch of 64: SGD, the rate dropping tenfold after 80% and 90% of 270 epochs.
optimizer: sgd
lr: 1.0e-3
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 5.0e-4
max_gradient_norm: null
epochs: 270
warmup: 0.1
max_warmup_steps: 1000
decay: [0.8, 0.9]
ema: false
