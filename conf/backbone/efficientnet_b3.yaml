# EfficientNet-B3 (Tan and Le, 2019).
name: timm
network: tf_efficientnet_b3.aa_in1k
