# Baseline: one map of the backbone, resized to serve every level.
name: single
stride: 16  # of that map: 8, 16 or 32
