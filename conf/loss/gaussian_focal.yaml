# The focal loss of heat maps, with no alpha (Law and Deng, 2018).
name: focal
alpha: null
gamma: 2.0
prior: ${oc.select:model.hints.heat_prior,0.01}  # the papers' 0.1 takes a long run to unlearn
