# ResNet-50 (He et al., 2016).
name: timm
network: resnet50.a1_in1k
