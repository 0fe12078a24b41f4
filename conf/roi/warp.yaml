# Each region is cut out, warped square and run through the network, as in R-CNN (Girshick et al., 2014).
name: warp
side: ${oc.select:model.hints.warp_side,64}
size: ${oc.select:model.hints.roi_size,auto}  # of the pooled map; auto is the network's own
