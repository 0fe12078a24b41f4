# YOLOv2's Darknet-19, from random weights (Redmon and Farhadi, 2017).
name: darknet19
pretrained: auto
frozen_stages: auto  # the stem counts as one; auto is 2 with ImageNet weights, else 0
norm: auto  # batch, frozen, sync or group; auto is frozen with ImageNet weights, else batch
