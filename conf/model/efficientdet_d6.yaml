# @package _global_
# EfficientDet-D6: EfficientNet-B6 at 1280 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 6
