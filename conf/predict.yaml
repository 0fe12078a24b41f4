defaults:
  - base
  - search
  - _self_

command: predict
weights: null  # a run folder, a checkpoint, or published weights
source: null  # an image, a video, a folder of them, or a pattern such as 'photos/**/*.jpg'
threshold: null  # a score, or {class: score}; by default each class's best F1 in validation
recall: null  # or the thresholds that gave this recall there
max_dets: null  # in an image; by default the checkpoint's, which then holds for each tile
draw: true  # write pictures/
labels: null  # coco, voc or yolo: write dataset/, with copies of the images
device: auto  # cpu, cuda or cuda:N
precision: auto  # 32, bf16 or 16; by default as in validation
