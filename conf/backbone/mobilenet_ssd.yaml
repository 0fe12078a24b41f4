# MobileNetV3-Large, read inside a block as SSDLite reads it (Howard et al., 2019).
name: mobilenet_ssd
reduced_tail: false  # half as wide at the end, with no ImageNet weights
sac: ${oc.select:model.hints.sac,false}
