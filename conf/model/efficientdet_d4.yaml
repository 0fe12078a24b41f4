# @package _global_
# EfficientDet-D4: EfficientNet-B4 at 1024 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 4
