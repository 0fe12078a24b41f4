# @package _global_
# Deformable part models: mixtures of a root and moving parts, by a latent SVM (Felzenszwalb et al., 2010).
defaults:
  - /backbone: none
  - /neck: none
  - /loss: none
  - /box_loss: none
  - /assigner: none
  - /proposals: none
  - /roi: none
  - /nms: cover
  - /augment: flip
  - /schedule: none
  - _self_

model:
  name: dpm
  window: 56  # an object is scaled to the area of a square of this side
  scale_step: 1.15  # between the pyramid's levels
  cost: 0.002  # the SVM's C
  part_count: 8
  shapes: auto  # windows for each class; auto goes by how much its boxes' shapes differ
  score_threshold: 0.2
  hints:
    accelerator: cpu
    precision: 32
