# Swin-T, a transformer over shifted windows (Liu et al., 2021).
name: timm
network: swin_tiny_patch4_window7_224.ms_in1k
