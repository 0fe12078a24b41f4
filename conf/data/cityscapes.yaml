# Cityscapes' eight instance classes with masks, from gtFine; also CVAT's export.
format: cityscapes
