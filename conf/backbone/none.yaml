# For a model that has no network.
name: none
