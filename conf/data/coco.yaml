# COCO JSON: the official layout, and exports of Roboflow, CVAT and Label Studio.
format: coco
