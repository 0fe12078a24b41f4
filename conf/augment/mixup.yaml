# The standard augmentation, and half of the images blended with another.
defaults:
  - standard
  - _self_

mixup: 0.5
