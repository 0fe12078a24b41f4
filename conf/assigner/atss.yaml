# ATSS: each object sets its own IoU threshold among the priors nearest to it (Zhang et al., 2020).
name: atss
cells_per_level: 9
