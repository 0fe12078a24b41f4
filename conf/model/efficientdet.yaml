# @package _global_
# EfficientDet: a BiFPN and separable heads, scaled by one coefficient (Tan et al., 2020). This is D0.
defaults:
  - /backbone: efficientnet
  - /neck: bifpn
  - /loss: focal
  - /box_loss: smooth_l1
  - /assigner: iou
  - /proposals: none
  - /roi: none
  - /nms: soft_gaussian
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: efficientdet
  compound: 0  # 0 to 7. The backbone, the input size, the neck and each null below follow it
  min_level: 3
  max_level: 7
  width: null
  depth: null
  anchors: auto  # reach down to small objects; fixed keeps them as set below, and kmeans fits them all
  anchor_scale: null  # a level's smallest anchor, in strides
  anchor_octaves: 3
  anchor_ratios: [0.5, 1.0, 2.0]
  score_threshold: 0.01
  hints:
    by_compound:
      efficientnet: [0, 1, 2, 3, 4, 5, 6, 6]
      size: [512, 640, 768, 896, 1024, 1280, 1280, 1536]
      repeats: [3, 4, 5, 6, 7, 7, 8, 8]
      fusion: [fast, fast, fast, fast, fast, fast, sum, sum]
    # A coefficient out of range gets D0's values here, so that the model's own check can explain it.
    efficientnet: ${oc.select:model.hints.by_compound.efficientnet.${model.compound},0}
    size: ${oc.select:model.hints.by_compound.size.${model.compound},512}
    neck_repeats: ${oc.select:model.hints.by_compound.repeats.${model.compound},3}
    neck_fusion: ${oc.select:model.hints.by_compound.fusion.${model.compound},fast}
    lr: 1.0e-3  # of schedule=auto; layers this narrow learn slowly at the usual rate
    finetune_lr: 5.0e-4
    negative_iou: 0.5
    best_prior: claimed
    focal_gamma: 1.5
    # The Huber loss at 0.1 is a tenth of smooth L1. It has a weight of 50, and is averaged over the four offsets.
    smooth_l1_beta: 0.1
    smooth_l1_weight: 1.25
