# How an image is searched, in `detlab predict` and `detlab eval` alike.
tile: null  # search overlapping squares of this side too, in the image's own pixels
tile_overlap: 0.25  # objects up to this share of a tile's side lie whole in one
flip: false  # search the mirror image too
scales: [1.0]  # of the model's input size
