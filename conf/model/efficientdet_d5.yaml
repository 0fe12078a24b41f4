# @package _global_
# EfficientDet-D5: EfficientNet-B5 at 1280 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 5
