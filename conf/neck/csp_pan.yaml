# YOLOv5's: pyramid pooling, then top down and bottom up through cross-stage partial blocks.
name: csp_pan
depth_multiple: ${oc.select:model.hints.depth_multiple,0.33}
