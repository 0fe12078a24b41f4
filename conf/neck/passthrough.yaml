# YOLOv2's: a level gains the finer one, rearranged into channels (Redmon and Farhadi, 2017).
name: passthrough
reduce: ${oc.select:model.hints.narrow_passthrough,true}  # narrow the finer map first, as Darknet does; the paper passes it whole
