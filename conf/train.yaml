defaults:
  - base
  - _self_
  - data: shapes
  - trainer: default
  - logger: wandb
  - model: retinanet
  - experiment: null
  - sweep: null
  - override hydra/sweeper: detlab
  - override hydra/launcher: local

command: train
seed: 0
weights: null  # a run or published weights to fine-tune; they bring their architecture and input size
class_map: {}  # from a class of those weights to the data's name for it
time: null  # a wall-clock budget for the whole fit, such as 90s, 5m or 2h
metric: ${oc.select:model.hints.metric,mAP}  # picks the best checkpoint, and ranks runs
max_dets: ${oc.select:model.hints.max_dets,100}  # detections kept for an image, by the model and the evaluator alike
backend: hotcoco  # or pycocotools: the same figures, more slowly

data:
  root: null
  train: null  # split names; null finds the usual ones, and `all` names every image
  val: null
  size: ${oc.select:model.hints.size,512}  # pixels, or [smallest,largest] for multi-scale training
  resize: ${oc.select:model.hints.resize,longest}  # the side that `size` sets: longest, shortest, or both with stretch
  max_size: null  # caps the longest side under resize=shortest
  batch_size: 4  # of one optimiser step, over all devices; auto fits it to the GPUs and the dataset
  workers: auto
  repeat_threshold: 0  # repeat the images of classes that fewer than this share of images show
