# Complete IoU: distance IoU and the aspect ratio (Zheng et al., 2020).
name: ciou
weight: ${oc.select:model.hints.overlap_weight,2.0}
