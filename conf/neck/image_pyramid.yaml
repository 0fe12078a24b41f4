# Baseline: the backbone runs once for each level, on the image at that level's scale.
name: image_pyramid
stride: 16  # of the map that each run gives: 8, 16 or 32
