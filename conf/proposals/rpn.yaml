# A region proposal network, trained with the detector (Ren et al., 2015).
name: rpn
count: ${oc.select:model.hints.proposals,auto}  # for an image at test time; auto goes by max_dets
candidates: ${oc.select:model.hints.rpn_candidates,1000}  # each level's best, before NMS
training_count: ${oc.select:model.hints.rpn_training_count,1000}
training_candidates: ${oc.select:model.hints.rpn_training_candidates,1000}
nms_iou: 0.7
samples: 256  # the anchors of an image that a step learns from
anchors: ${oc.select:model.hints.rpn_anchors,auto}  # reach down to small objects; or fixed, or kmeans
anchor_sizes: ${oc.select:model.hints.rpn_anchor_sizes,auto}  # 32 to 512: one on each level, or all on a single one
anchor_ratios: [0.5, 1.0, 2.0]
min_anchors: ${oc.select:model.hints.rpn_min_anchors,auto}  # positives of an object: 1 on a pyramid, else 9
border_anchors: ${oc.select:model.hints.rpn_border_anchors,true}  # whether those that cross the edge learn
