# Flips, and strong changes of brightness, contrast, saturation and hue.
flip: 0.5
brightness: 0.4
contrast: 0.4
saturation: 0.5
hue: 0.05
