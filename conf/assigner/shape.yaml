# At an object's centre, the one anchor most like it in shape learns it, as in YOLOv2 and v3.
name: shape
