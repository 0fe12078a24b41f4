# For a model without priors. An RPN then keeps its own rule.
name: none
