# Generalised IoU, which still pulls where the boxes do not meet (Rezatofighi et al., 2019).
name: giou
weight: ${oc.select:model.hints.overlap_weight,2.0}
