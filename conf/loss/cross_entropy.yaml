# Softmax cross-entropy with hard negative mining, as in SSD.
name: cross_entropy
negatives_per_positive: auto  # 3; or any number, or all
