defaults:
  - base
  - _self_
  - data: null

command: export
weights: null  # a run folder, a checkpoint, or published weights
format: onnx  # or openvino
int8: false
calibration_images: 64  # of the training split, for int8
max_dets: null  # the checkpoint's

data: {}  # by default the run's own
