# PASCAL VOC XML: the official years, and exports of Roboflow, CVAT, Label Studio and LabelImg.
format: voc
origin: auto  # the number of the first pixel: 1, 0, or auto (0 where any corner is below 1)
