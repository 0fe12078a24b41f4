# What every command shares: where its output goes, and a Hydra that writes nothing by itself.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  run:
    dir: outputs/${folder_name:${command}}
  sweep:
    dir: outputs/${folder_name:sweep}
  output_subdir: null
  job:
    chdir: false
