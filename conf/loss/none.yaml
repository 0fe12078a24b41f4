# For a model that learns no classes.
name: none
