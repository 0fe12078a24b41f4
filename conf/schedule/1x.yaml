# The COCO recipe for a batch of 16: SGD for 12 epochs, the rate dropping tenfold after 2/3 and 8/9 of them.
optimizer: sgd
lr: 0.01
backbone_lr_factor: 1.0
momentum: 0.9
weight_decay: 1.0e-4
max_gradient_norm: null
epochs: 12
warmup: 0.1
max_warmup_steps: 1000
decay: [0.666667, 0.888889]
ema: false
