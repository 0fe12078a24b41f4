# Softmax cross-entropy with hard negative mining, as in SSD.
name: cross_entropy
negatives_per_positive: ${oc.select:model.hints.negatives,auto}  # auto is 3; or any number, or all
