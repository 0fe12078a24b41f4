# Distance IoU, which also pulls the centres together (Zheng et al., 2020).
name: diou
weight: ${oc.select:model.hints.overlap_weight,2.0}
