# ResNet-50 (He et al., 2016). Like most, it takes DCN as backbone.dcn=v2, and SAC as backbone.sac=true.
name: timm
network: resnet50.${oc.select:model.hints.resnet_weights,a1_in1k}
dilated: ${oc.select:model.hints.dilated,false}  # the last stage keeps stride 16, as in R-FCN
sac: ${oc.select:model.hints.sac,false}
