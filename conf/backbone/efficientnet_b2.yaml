# EfficientNet-B2 (Tan and Le, 2019).
name: timm
network: tf_efficientnet_b2.ns_jft_in1k
sac: ${oc.select:model.hints.sac,false}
