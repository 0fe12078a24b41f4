# ResNet-18 (He et al., 2016).
name: timm
network: resnet18.a1_in1k
pretrained: true
frozen_stages: auto  # the stem counts as one; auto is 2 with ImageNet weights, else 0
norm: auto  # batch, frozen, sync or group; auto is frozen with ImageNet weights, else batch
