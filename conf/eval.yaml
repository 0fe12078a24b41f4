defaults:
  - base
  - search
  - _self_
  - data: null

command: eval
weights: null  # a run folder or a checkpoint, which brings its own data settings; or published weights
class_map: {}  # from a class of the weights to the data's name for it
predictions: null  # or a file in COCO's result format
max_dets: null  # the checkpoint's, or else 100
protocol: null  # voc, open_images or imagenet; by default the data's own, beside COCO's
iou: 0.5  # the threshold of those protocols
proposals: false  # report recall instead, against the number of boxes, whatever their class
ignore_unknown: false  # skip a file's detections on images or classes that the data lacks
backend: hotcoco
report: true  # write report.html

data: {}
trainer: {}
