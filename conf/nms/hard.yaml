# Drop a box that a better one of its class overlaps.
name: hard
iou: ${oc.select:model.hints.nms_iou,0.5}
