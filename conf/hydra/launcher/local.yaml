# This machine: each job in fresh processes, on GPUs of its own. CUDA_VISIBLE_DEVICES says which may be used.
{}
