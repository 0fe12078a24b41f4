# SLURM through submitit: a task on each node, which starts a rank for each GPU. Requeued at the time limit.
defaults:
  - submitit_slurm

name: detlab
partition: null
nodes: ${trainer.num_nodes}
gpus_per_node: ${trainer.devices}
cpus_per_task: ${times:8,${trainer.devices}}
mem_gb: ${times:32,${trainer.devices}}
timeout_min: 240
signal_delay_s: 180  # before the limit, to finish a step and save
max_num_timeout: 50
stderr_to_stdout: true
