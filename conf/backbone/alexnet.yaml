# AlexNet (Krizhevsky et al., 2012).
name: alexnet
sac: ${oc.select:model.hints.sac,false}
