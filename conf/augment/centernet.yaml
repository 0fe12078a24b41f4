# CenterNet's: a square crop of 0.6 to 1.4 times the longest side around a random centre, colour and flips.
flip: 0.5
zoom: [0.71, 1.67]
shift: 0.25
square: true
brightness: 0.4
contrast: 0.4
saturation: 0.4
