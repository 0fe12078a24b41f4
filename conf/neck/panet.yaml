# An FPN and then a bottom-up path, so that coarse levels gain detail (Liu et al., 2018).
name: panet
extra_levels_from: ${oc.select:model.hints.extra_levels_from,backbone}  # or neck, as in FCOS and torchvision
