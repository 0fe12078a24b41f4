# @package _global_
# RT-DETR-R50: twice the decoder layers, and fusion blocks twice as wide.
defaults:
  - rtdetr
  - _self_

model:
  decoder_layers: 6
  hints:
    resnet_depth: 50
    neck_expansion: 1.0
