# EfficientNet-B0 (Tan and Le, 2019).
name: timm
network: tf_efficientnet_b0.aa_in1k
