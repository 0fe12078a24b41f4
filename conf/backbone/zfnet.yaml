# ZFNet (Zeiler and Fergus, 2014), from random weights.
name: zfnet
sac: ${oc.select:model.hints.sac,false}
