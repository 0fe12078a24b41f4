# YOLOv2's Darknet-19, from random weights (Redmon and Farhadi, 2017).
name: darknet19
sac: ${oc.select:model.hints.sac,false}
