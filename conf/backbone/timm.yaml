# Any of timm's networks, as backbone.network=NAME. Plain backbone=NAME does the same.
name: timm
sac: ${oc.select:model.hints.sac,false}
