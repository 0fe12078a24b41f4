# A prior learns the object that it overlaps most, if that is enough (Ren et al., 2015).
name: iou
positive_iou: 0.5
negative_iou: ${oc.select:model.hints.negative_iou,0.4}  # priors between the two are ignored
best_prior: ${oc.select:model.hints.best_prior,kept}  # or claimed: an object's best prior learns no other
min_priors: ${oc.select:model.hints.min_priors,9}  # an object's best so many are positive; the papers have 1
