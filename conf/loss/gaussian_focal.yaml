# The focal loss of heat maps, with no alpha and a high starting score (Law and Deng, 2018).
name: focal
alpha: null
gamma: 2.0
prior: 0.1
