# YOLOv2's and v3's: jitter, colour, flips, and a new size every 10 steps (320 to 608 px at data.size=416).
flip: 0.5
edge_jitter: 0.3
brightness: 0.4
saturation: 0.4
hue: 0.1
multiscale: [0.77, 1.46]
size_multiple: 32
size_every: 10
