# On encoded offsets: quadratic near the target, linear beyond (Girshick, 2015).
name: smooth_l1
beta: 0.11
weight: 1.0
