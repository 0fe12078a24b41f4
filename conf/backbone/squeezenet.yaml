# SqueezeNet 1.1 (Iandola et al., 2016).
name: squeezenet
sac: ${oc.select:model.hints.sac,false}
