# @package _global_
# EfficientDet-D3: EfficientNet-B3 at 896 px.
defaults:
  - efficientdet
  - _self_

model:
  compound: 3
