# EfficientNet-B1 (Tan and Le, 2019).
name: timm
network: tf_efficientnet_b1.ns_jft_in1k
sac: ${oc.select:model.hints.sac,false}
