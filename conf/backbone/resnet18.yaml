# ResNet-18 (He et al., 2016).
name: timm
network: resnet18.a1_in1k
