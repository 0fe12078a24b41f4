# @package _global_
# EfficientDet-D2: EfficientNet-B2 at 768 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 2
