# The deepest map alone, enlarged by transposed convolutions, as in CenterNet (Zhou et al., 2019).
name: upsampling
dcn: ${oc.select:model.hints.neck_dcn,none}  # v2 makes its 3x3 convolutions deformable, as the paper's are
