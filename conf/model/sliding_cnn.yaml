# @package _global_
# A classifier with box regression, run as one convolution over an image pyramid (Sermanet et al., 2014).
defaults:
  - /backbone: resnet18
  - /neck: image_pyramid
  - /loss: cross_entropy
  - /box_loss: smooth_l1
  - /assigner: iou
  - /proposals: none
  - /roi: none
  - /nms: hard
  - /augment: standard
  - /schedule: auto
  - _self_

model:
  name: sliding_cnn
  min_level: 4  # the image at its own scale, for objects from about 32 px; 3 doubles it
  max_level: 7
  width: 128
  cells: 5  # the window's side on the backbone's map
  shapes: 2  # of the windows, from the training boxes
  whole_image: false  # true makes the image the one window: classification with localisation
  score_threshold: 0.01
  hints:
    lr: 1.0e-3  # of schedule=auto
    smooth_l1_beta: 1.0
    nms_iou: 0.4
