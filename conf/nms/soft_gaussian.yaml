# Soft-NMS: multiply its score by exp(-IoU^2 / sigma) instead (Bodla et al., 2017).
name: soft_gaussian
sigma: 0.5
