# Varifocal loss: the same target, with positives weighted by it (Zhang et al., 2021).
name: varifocal
alpha: 0.75
gamma: 2.0
