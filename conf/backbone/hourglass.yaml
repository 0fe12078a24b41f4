# Stacked hourglasses, from random weights (Newell et al., 2016; Law and Deng, 2018).
name: hourglass
design: ${oc.select:model.hints.hourglass,104}  # or 54, or squeeze
stacks: auto
width_multiple: 1.0
sac: ${oc.select:model.hints.sac,false}
