# ConvNeXt-T (Liu et al., 2022).
name: timm
network: convnext_tiny.fb_in1k
sac: ${oc.select:model.hints.sac,false}
