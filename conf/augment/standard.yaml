# Flips, zoom with a random crop or border, and mild changes of colour.
flip: 0.5
zoom: [0.75, 1.33]
brightness: 0.2
contrast: 0.2
saturation: 0.3
hue: 0.015
