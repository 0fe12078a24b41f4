# YOLOv3's: top down, by concatenation and five convolutions a level (Redmon and Farhadi, 2018).
name: yolov3
