# In the cell at an object's centre, the box that now overlaps it most learns it, as in YOLOv1.
name: responsible
