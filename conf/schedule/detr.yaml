# DETR's, for a batch of 64: AdamW, a tenth of the rate in the backbone, and a tenfold drop after 200 of 300 epochs.
optimizer: adamw
lr: 1.0e-4
backbone_lr_factor: 0.1
momentum: 0.9
weight_decay: 1.0e-4
max_gradient_norm: 0.1
epochs: 300
warmup: 0
max_warmup_steps: null
decay: [0.666667]
ema: false
weight_decay_on: all
