# RoIAlign: bilinear samples, with nothing rounded (He et al., 2017).
name: align
size: ${oc.select:model.hints.roi_size,7}
fusion: auto  # the neck's own; or level, max or soft
