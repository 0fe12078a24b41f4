# YOLOv1's: scaling and translation by up to 20%, exposure, saturation and flips.
flip: 0.5
edge_jitter: 0.2
brightness: 0.4
saturation: 0.4
