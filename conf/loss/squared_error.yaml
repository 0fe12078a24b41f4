# Squared error on outputs that are the classes' probabilities themselves, as in YOLOv1.
name: squared_error
