# Recursive pyramid: the FPN's outputs feed a second backbone through ASPP (Qiao et al., 2021).
name: rfp
extra_levels_from: ${oc.select:model.hints.extra_levels_from,backbone}  # or neck, as in FCOS and torchvision
steps: 2  # passes over the image, each with a backbone of its own
