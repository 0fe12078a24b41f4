# Every anchor of a similar size learns an object, in its cell and two neighbours, as in YOLOv5.
name: side_ratio
max_ratio: 4.0
