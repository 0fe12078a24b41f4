# @package _global_
# YOLO9000 on COCO and the ImageNet folder that data.labelled_images names, mixed 1 to 4.
defaults:
  - override /data: coco
  - override /model: yolo9000
  - override /augment: yolo_multiscale
  - override /schedule: yolov2

data:
  size: 416
  resize: stretch
  batch_size: 64
  labelled_images: null
  labelled_ratio: 4
model:
  box_weight: 0.5
  hints:
    narrow_passthrough: true
loss:
  hierarchy: ???  # without one, "dog" would compete with "terrier"
backbone:
  frozen_stages: 0
schedule:  # the paper gives none; this is the released configuration's
  lr: 1.0e-4
  max_warmup_steps: 500
  decay: [0.825764, 0.990917]
trainer:
  max_steps: 242200
augment:
  edge_jitter: 0.2
