# Boxes that wholly enclose contours, here of Canny's edges (Zitnick and Dollár, 2014).
name: edge_boxes
count: ${oc.select:model.hints.proposals,auto}
side: 500  # a larger image is first shrunk to this
min_area: 250  # in those pixels; the paper's is 1000
