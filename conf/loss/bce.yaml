# Binary cross-entropy for each class alone, as in YOLOv3.
name: bce
