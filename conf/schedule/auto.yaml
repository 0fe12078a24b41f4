# AdamW with warm-up, length and weight averaging sized to the dataset.
optimizer: adamw
lr: ${oc.select:model.hints.lr,3.0e-4}
backbone_lr_factor: auto  # follows the size of the backbone's weights
momentum: 0.9
beta2: 0.99  # at Adam's usual 0.999, a short run would never forget its first, large gradients
weight_decay: 0.05
max_gradient_norm: 10
epochs: auto
warmup: 0.1  # of the run, up to max_warmup_steps
max_warmup_steps: 1000
decay: linear
ema: true
