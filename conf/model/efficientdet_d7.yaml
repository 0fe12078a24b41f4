# @package _global_
# EfficientDet-D7: EfficientNet-B6 at 1536 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 7
