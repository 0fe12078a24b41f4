# Repeated top-down and bottom-up paths with learned fusion weights (Tan et al., 2020).
name: bifpn
repeats: ${oc.select:model.hints.neck_repeats,3}
fusion: ${oc.select:model.hints.neck_fusion,fast}  # or softmax, or sum
activation: after  # each convolution, as the paper says; or before, as in its code and in effdet
