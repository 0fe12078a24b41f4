# SSD's: colour, a zoom-out by up to 4, a crop that overlaps an object, and flips.
flip: 0.5
zoom_out: 4
iou_crop: true
brightness: 0.125
contrast: 0.5
saturation: 0.5
hue: 0.05
