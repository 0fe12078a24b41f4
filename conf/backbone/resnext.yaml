# ResNeXt-50 32x4d (Xie et al., 2017).
name: timm
network: resnext50_32x4d.a1_in1k
dilated: ${oc.select:model.hints.dilated,false}  # the last stage keeps stride 16, as in R-FCN
sac: ${oc.select:model.hints.sac,false}
