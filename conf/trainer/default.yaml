# One GPU if there is one, or else the CPU, in mixed precision where the device has it.
accelerator: ${oc.select:model.hints.accelerator,auto}  # cpu or cuda
devices: 1  # on each machine
num_nodes: 1
precision: ${oc.select:model.hints.precision,auto}  # 32, bf16-mixed or 16-mixed
max_epochs: null  # the schedule fits whichever of max_epochs, max_steps and time ends first
max_steps: null
accumulate_grad_batches: 1  # split data.batch_size into this many forward passes, to save memory
activation_checkpointing: false  # run the backbone's blocks again in the backward pass, to save memory
compile: false  # torch.compile the training step: minutes at the start, for quicker steps on a GPU
check_val_every_n_epoch: auto
log_every_n_steps: 10
deterministic: false
fast_path: true
