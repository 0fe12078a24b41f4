# Each bin averages maps of its own, as in R-FCN (Dai et al., 2016).
name: position_sensitive
size: ${oc.select:model.hints.roi_size,7}
fusion: auto  # the neck's own; or level, max or soft
interpolate: ${oc.select:model.hints.interpolate_bins,true}  # the paper's rounds to whole cells
subcells: ${oc.select:model.hints.subcells,2}  # the score maps are so many times finer than the level; the paper has 1
