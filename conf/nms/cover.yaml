# Drop a box that a better one of its class covers by this share of its own area, as in DPM.
name: cover
iou: 0.5
