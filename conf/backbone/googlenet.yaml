# GoogLeNet (Szegedy et al., 2015).
name: googlenet
sac: ${oc.select:model.hints.sac,false}
