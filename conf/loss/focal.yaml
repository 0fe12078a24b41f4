# Sigmoid cross-entropy that discounts easy examples (Lin et al., 2017).
name: focal
alpha: 0.25
gamma: 2.0
