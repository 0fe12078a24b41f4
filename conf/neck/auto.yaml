# For the CornerNets: nothing after an hourglass, which has its own way back up, and otherwise fpn.
name: ${oc.select:model.hints.necks.${backbone.name},fpn}
