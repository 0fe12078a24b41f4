# YOLO text labels: Ultralytics and Darknet layouts, and exports of Roboflow, CVAT, Label Studio and LabelImg.
format: yolo
