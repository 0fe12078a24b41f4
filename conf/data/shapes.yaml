# Ellipses, rectangles and triangles over clutter, generated on the spot: needs no files.
format: shapes
train_images: 800
val_images: 200
size: 128
epochs: 2
