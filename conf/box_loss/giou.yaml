# Generalised IoU of decoded boxes (Rezatofighi et al., 2019).
name: giou
weight: 2.0
