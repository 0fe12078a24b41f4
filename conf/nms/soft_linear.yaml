# Soft-NMS: multiply its score by 1 - IoU instead (Bodla et al., 2017).
name: soft_linear
iou: 0.3
