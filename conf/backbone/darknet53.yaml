# YOLOv3's Darknet-53 (Redmon and Farhadi, 2018).
name: darknet53
leaky_slope: auto  # 0.01, which the ImageNet weights were trained with, or else 0.1
sac: ${oc.select:model.hints.sac,false}
