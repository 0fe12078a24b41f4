# Feature pyramid: each level gains the coarser ones, top down (Lin et al., 2017).
name: fpn
extra_levels_from: ${oc.select:model.hints.extra_levels_from,backbone}  # or neck, as in FCOS and torchvision
