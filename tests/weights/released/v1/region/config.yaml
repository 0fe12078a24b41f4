command: train
seed: 0
time: null
metric: mAP
max_dets: 10
backend: hotcoco
data:
  root: null
  train: null
  val: null
  size: 64
  resize: longest
  max_size: null
  batch_size: 4
  workers: auto
  repeat_threshold: 0
  format: shapes
  train_images: 8
  val_images: 2
  epochs: 2
trainer:
  accelerator: cpu
  devices: 1
  num_nodes: 1
  precision: 32
  max_epochs: null
  max_steps: 4
  accumulate_grad_batches: 1
  check_val_every_n_epoch: auto
  log_every_n_steps: 10
  deterministic: false
  fast_path: true
logger:
  mode: disabled
backbone:
  name: cspdarknet
  depth_multiple: 0.33
  width_multiple: 0.03
  sac: false
neck:
  name: fpn
  extra_levels_from: backbone
loss:
  name: cross_entropy
  negatives_per_positive: auto
box_loss:
  name: smooth_l1
  beta: 0.111111
  weight: 1.0
assigner:
  name: none
proposals:
  name: rpn
  count: 20
  candidates: 1000
  training_count: 1000
  training_candidates: 1000
  nms_iou: 0.7
  samples: 256
  anchors: auto
  anchor_sizes: auto
  anchor_ratios:
  - 0.5
  - 1.0
  - 2.0
  min_anchors: auto
  border_anchors: true
roi:
  name: align
  size: 7
  fusion: auto
nms:
  name: hard
  iou: 0.5
augment:
  flip: 0.5
  zoom:
  - 0.75
  - 1.33
  brightness: 0.2
  contrast: 0.2
  saturation: 0.3
  hue: 0.015
schedule:
  optimizer: adamw
  lr: 0.0003
  backbone_lr_factor: auto
  momentum: 0.9
  beta2: 0.99
  weight_decay: 0.05
  max_gradient_norm: 10
  epochs: auto
  warmup: 0.1
  max_warmup_steps: 1000
  decay: linear
  ema: true
model:
  name: region_masks
  min_level: 2
  max_level: 3
  width: 8
  head: connected
  hidden:
  - 8
  samples: 128
  positive_share: 0.25
  mask_size: 14
  mask_width: 4
  mask_depth: 1
  score_threshold: 0
choices:
  assigner: none
  augment: standard
  backbone: cspdarknet
  box_loss: smooth_l1
  data: shapes
  logger: none
  loss: cross_entropy
  model: mask_rcnn
  neck: fpn
  nms: hard
  proposals: rpn
  roi: align
  schedule: auto
  trainer: default
