# Smooth L1 on the encoded offsets (Girshick, 2015).
name: smooth_l1
beta: ${oc.select:model.hints.smooth_l1_beta,0.111111}
weight: ${oc.select:model.hints.smooth_l1_weight,1.0}
