# A grid, or with sweep.trials an adaptive search. Each job has a folder of its own, and a rerun skips the finished.
_target_: hydra_plugins.detlab_sweeper.DetlabSweeper
params: {}  # overrides, as on the command line, which wins
