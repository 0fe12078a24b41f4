# RT-DETR's, for a batch of 16: AdamW at a constant rate for 72 epochs, with weight averaging.
optimizer: adamw
lr: 1.0e-4
backbone_lr_factor: 0.1
momentum: 0.9
weight_decay: 1.0e-4
max_gradient_norm: 0.1
epochs: 72
warmup: 0.1
max_warmup_steps: 2000
decay: []
ema: true
