# @package _global_
# EfficientDet-D1: EfficientNet-B1 at 640 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 1
