# The absolute error of encoded offsets.
name: smooth_l1
beta: 0
weight: 1.0
