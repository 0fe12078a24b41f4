# MobileNetV3-Large (Howard et al., 2019).
name: timm
network: mobilenetv3_large_100.ra_in1k
pretrained: true
frozen_stages: auto  # the stem counts as one; auto is 2 with ImageNet weights, else 0
norm: auto  # batch, frozen, sync or group; auto is frozen with ImageNet weights, else batch
