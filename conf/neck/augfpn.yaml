# An FPN whose top level gains pooled context: residual feature augmentation (Guo et al., 2020).
name: augfpn
extra_levels_from: ${oc.select:model.hints.extra_levels_from,backbone}  # or neck, as in FCOS and torchvision
pool_ratios: [0.1, 0.2, 0.3]
