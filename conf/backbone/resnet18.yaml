# ResNet-18 (He et al., 2016).
name: timm
network: resnet18.${oc.select:model.hints.resnet_weights,a1_in1k}
