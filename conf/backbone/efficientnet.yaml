# The EfficientNet that suits EfficientDet's compound coefficient; B0 for any other model.
name: timm
network: tf_efficientnet_b${oc.select:model.hints.efficientnet,0}.ns_jft_in1k
sac: ${oc.select:model.hints.sac,false}
