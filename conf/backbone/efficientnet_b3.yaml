# EfficientNet-B3 (Tan and Le, 2019).
name: timm
network: tf_efficientnet_b3.ns_jft_in1k
sac: ${oc.select:model.hints.sac,false}
