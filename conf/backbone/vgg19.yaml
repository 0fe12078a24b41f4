# VGG-19 (Simonyan and Zisserman, 2015).
name: vgg
depth: 19
atrous_fc: ${oc.select:model.hints.atrous_fc,false}  # SSD's version, which ends in fc7 at stride 16
sac: ${oc.select:model.hints.sac,false}
