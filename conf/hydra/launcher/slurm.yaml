# One GPU job per cell. Set hydra.launcher.partition, .account and .timeout_min for your cluster.
defaults:
  - submitit_slurm

gpus_per_node: ${devices}
cpus_per_task: 4
mem_gb: 16
timeout_min: 240
max_num_timeout: 20 # A job at its time limit saves and requeues this many times
