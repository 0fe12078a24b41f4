# ResNet-101 (He et al., 2016).
name: timm
network: resnet101.a1_in1k
