# Label Studio's own JSON or JSON-MIN export, with rectangles or polygons.
format: label_studio
