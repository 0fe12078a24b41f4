# Squared error on the encoded offsets, as in the first three YOLOs.
name: l2
weight: 1.0
