# @package _global_
# Mask R-CNN: Faster R-CNN with a mask for each detection (He et al., 2017).
defaults:
  - /backbone: resnet50
  - /neck: fpn
  - /loss: cross_entropy
  - /box_loss: smooth_l1
  - /assigner: none
  - /proposals: rpn
  - /roi: align
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: region_masks
  min_level: 2
  max_level: 5
  width: 256
  head: connected
  hidden: [1024, 1024]
  samples: 128  # the regions of an image that a step learns from
  positive_share: 0.25
  mask_size: 14  # of the pooled region; masks are twice that
  mask_width: 256
  mask_depth: 4
  score_threshold: 0.05
