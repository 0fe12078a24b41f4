# RT-DETR's encoder: attention on the coarsest map, then fusion both ways (Zhao et al., 2024).
name: hybrid
layers: 1
expansion: ${oc.select:model.hints.neck_expansion,0.5}  # the fusion blocks' share of the width
