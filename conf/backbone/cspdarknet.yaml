# YOLOv5's Darknet of cross-stage partial blocks, from random weights (Wang et al., 2020).
name: cspdarknet
depth_multiple: ${oc.select:model.hints.depth_multiple,0.33}
width_multiple: ${oc.select:model.hints.width_multiple,0.5}
sac: ${oc.select:model.hints.sac,false}
