# shellcheck shell=bash disable=SC2034,SC2154 # slurm-rig reads and sets the variables.
# Like the general clusters of the Digital Research Alliance of Canada, such as Fir:
# a plugin picks the partition, a job must name its GPUs' model, and some GPUs are cut into slices.
gpu_node="$cpu_node Gres=gpu:h100:2,gpu:nvidia_h100_80gb_hbm3_1g.10gb:1"
gres_conf='NodeName=g[1-2] Name=gpu Type=h100 File=/run/gpu[0-1] Flags=nvidia_gpu_env
NodeName=g[1-2] Name=gpu Type=nvidia_h100_80gb_hbm3_1g.10gb File=/run/gpu2 Flags=nvidia_gpu_env'
site_conf='DefMemPerCPU=256
PartitionName=cpubase_b1 Nodes=c[1-2] MaxTime=03:00:00 DefaultTime=01:00:00
PartitionName=gpubase_b1 Nodes=g[1-2] MaxTime=03:00:00 DefaultTime=01:00:00'

prepare_cluster() { own_scratch; }
