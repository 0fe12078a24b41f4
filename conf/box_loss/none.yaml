# For a model whose network learns no boxes.
name: none
