# The COCO recipe for 36 epochs, the rate dropping tenfold after 7/9 and 25/27 of them.
defaults:
  - 1x
  - _self_

epochs: 36
decay: [0.777778, 0.925926]
