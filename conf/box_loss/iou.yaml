# One minus the IoU of the decoded boxes.
name: iou
weight: ${oc.select:model.hints.overlap_weight,2.0}
