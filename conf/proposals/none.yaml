# For a one-stage model.
name: none
