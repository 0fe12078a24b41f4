# Stacks of seven merging cells that an architecture search found (Ghiasi et al., 2019).
name: nasfpn
repeats: ${oc.select:model.hints.neck_repeats,7}
