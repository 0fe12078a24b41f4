# Open Images V4 to V7: CSV boxes, verified labels and the class hierarchy, whole or a subset.
format: open_images
