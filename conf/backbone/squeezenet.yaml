# SqueezeNet 1.1 (Iandola et al., 2016).
name: squeezenet
