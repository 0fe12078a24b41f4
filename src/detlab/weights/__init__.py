"""The checkpoint format, and the weights that a detector starts from."""
