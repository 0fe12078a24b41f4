# Fast YOLO's first 6 convolutions, from random weights (Redmon et al., 2016).
name: fast_yolo
sac: ${oc.select:model.hints.sac,false}
