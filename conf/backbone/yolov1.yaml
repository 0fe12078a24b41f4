# YOLOv1's first 20 convolutions, from random weights (Redmon et al., 2016).
name: yolov1
pretrained: auto
frozen_stages: auto  # the stem counts as one; auto is 2 with ImageNet weights, else 0
norm: auto  # batch, frozen, sync or group; auto is frozen with ImageNet weights, else batch
