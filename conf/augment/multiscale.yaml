# Flips, and a new input size for each step: 640 to 800 px at data.size=800, as in the longer COCO recipes.
flip: 0.5
multiscale: [0.8, 1.0]
