# Focal loss: easy negatives cost little (Lin et al., 2017).
name: focal
alpha: 0.25
gamma: ${oc.select:model.hints.focal_gamma,2.0}
