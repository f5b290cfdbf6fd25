# shellcheck shell=bash disable=SC2034,SC2154 # slurm-rig reads and sets the variables.
# Like Trillium: jobs come from scratch space, cannot write to the home folder, and name no memory and no partition.
gpu_node="$cpu_node Gres=gpu:h100:2"
gres_conf='NodeName=g[1-2] Name=gpu Type=h100 File=/run/gpu[0-1] Flags=nvidia_gpu_env'
site_conf='PartitionName=compute Nodes=ALL MaxTime=1-00:00:00'

prepare_cluster() { own_scratch; }
prepare_node() { mount -o remount,bind,ro /home; }
