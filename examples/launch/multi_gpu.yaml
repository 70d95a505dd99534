# One machine. Set num_processes to its number of GPUs. hidec chooses the precision itself.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
