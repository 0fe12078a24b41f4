"""Published COCO detectors, converted into our modules. Their own packages are not needed."""
