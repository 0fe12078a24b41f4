defaults:
  - base
  - _self_
  - data: auto

command: check
max_dets: 100  # an image with more objects is a problem

data:
  root: null
  train: null  # split names; with neither, every split is checked
  val: null
  size: 512  # as in training: boxes are measured at this size
  resize: longest
  max_size: null
