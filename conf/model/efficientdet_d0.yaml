# @package _global_
# EfficientDet-D0: EfficientNet-B0 at 512 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 0
