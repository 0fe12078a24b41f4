# RoIPool: each bin's maximum over whole cells (Girshick, 2015).
name: pool
size: ${oc.select:model.hints.roi_size,7}
fusion: auto  # the neck's own; or level, max or soft
