# MobileNetV3-Large (Howard et al., 2019).
name: timm
network: mobilenetv3_large_100.ra_in1k
sac: ${oc.select:model.hints.sac,false}
