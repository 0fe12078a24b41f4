# Keep the best boxes, however they overlap.
name: none
