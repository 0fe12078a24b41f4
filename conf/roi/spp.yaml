# Spatial pyramid pooling: maxima over several grids (He et al., 2014).
name: spp
size: 6
coarser: [3, 2, 1]
scales: ${oc.select:model.hints.spp_scales,[1]}  # of the image; a box takes the one that brings it nearest 224 px
