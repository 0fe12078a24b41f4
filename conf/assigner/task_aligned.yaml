# The priors that predict an object best learn it; suits loss=quality_focal (Feng et al., 2021).
name: task_aligned
priors_per_object: 13
alpha: 1.0
beta: 6.0
