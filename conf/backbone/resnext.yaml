# ResNeXt-50 32x4d (Xie et al., 2017).
name: timm
network: resnext50_32x4d.a1_in1k
