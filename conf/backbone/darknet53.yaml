# YOLOv3's Darknet-53 (Redmon and Farhadi, 2018).
name: darknet53
leaky_slope: auto  # 0.01, which the ImageNet weights were trained with, or else 0.1
pretrained: auto
frozen_stages: auto  # the stem counts as one; auto is 2 with ImageNet weights, else 0
norm: auto  # batch, frozen, sync or group; auto is frozen with ImageNet weights, else batch
