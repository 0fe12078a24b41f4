# YOLOv5's: four images around a point, zoom, translation, colour and flips.
flip: 0.5
mosaic: 1.0
zoom: [0.5, 1.5]
zoom_spacing: linear
shift: 0.1
brightness: 0.4
saturation: 0.7
hue: 0.015
