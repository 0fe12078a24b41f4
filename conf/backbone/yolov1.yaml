# YOLOv1's first 20 convolutions, from random weights (Redmon et al., 2016).
name: yolov1
sac: ${oc.select:model.hints.sac,false}
