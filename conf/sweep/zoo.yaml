# @package _global_
# Every detector for the same time, the deep ones on one ImageNet backbone. Those that the data does not suit are skipped.
time: 5m

sweep:
  if_used: [backbone]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      backbone: resnet18
      model: >-
        template, viola_jones, hog_svm, dpm, sliding_cnn,
        rcnn, sppnet, fast_rcnn, faster_rcnn_vgg16, faster_rcnn_c4, rfcn, faster_rcnn, cascade_rcnn, detectors,
        mask_rcnn, cascade_mask_rcnn,
        yolov1, fast_yolo, yolov2, yolo9000, yolov3, yolov5, ssd, ssdlite, retinanet, fcos, efficientdet, compact,
        cornernet, cornernet_squeeze, cornernet_saccade, centernet, detr, rtdetr
