# Quality focal loss: the score learns the IoU of its box (Li et al., 2020).
name: quality_focal
beta: 2.0
