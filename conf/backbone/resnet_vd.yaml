# ResNet-D with a deep stem and pooled shortcuts, as in RT-DETR (He et al., 2019).
name: resnet_vd
depth: ${oc.select:model.hints.resnet_depth,18}  # or 34, 50 or 101
sac: ${oc.select:model.hints.sac,false}
