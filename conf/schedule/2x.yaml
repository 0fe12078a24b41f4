# The COCO recipe at twice the length: 24 epochs.
defaults:
  - 1x
  - _self_

epochs: 24
