# Flips, and a zoom from 0.1 to 2 on a square canvas, as EfficientDet trains; for long runs.
flip: 0.5
zoom: [0.1, 2.0]
zoom_spacing: linear
square: true
