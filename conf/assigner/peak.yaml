# The one cell at an object's centre learns it, amid a Gaussian of heat, as in CenterNet.
name: peak
min_iou: 0.7
