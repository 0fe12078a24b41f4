# ResNet-50 (He et al., 2016).
name: timm
network: resnet50.${oc.select:model.hints.resnet_weights,a1_in1k}
