# For a model that is fitted in rounds, and not by gradients.
ema: false
