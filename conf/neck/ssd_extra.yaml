# The backbone's own levels and a chain of coarser ones, as in SSD (Liu et al., 2016).
name: ssd_extra
tail: ${oc.select:model.hints.ssd_tail,strided}  # or ssd300 or ssd512, whose last layers differ
