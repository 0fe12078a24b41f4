# RoIAlign whose bins each move by a learned offset (Dai et al., 2017).
name: deformable
size: ${oc.select:model.hints.roi_size,7}
fusion: auto  # the neck's own; or level, max or soft
