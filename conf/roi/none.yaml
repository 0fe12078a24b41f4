# For a model that reads no regions.
name: none
