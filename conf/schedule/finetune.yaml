# For a run that starts from weights=: as auto, but gentler, and gentler still on the backbone.
defaults:
  - auto
  - _self_

lr: ${oc.select:model.hints.finetune_lr,1.0e-4}
backbone_lr_factor: 0.3
weight_decay: 0.01
warmup: 0.05
