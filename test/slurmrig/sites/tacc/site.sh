# shellcheck shell=bash disable=SC2034,SC2154 # slurm-rig reads and sets the variables.
# Like TACC's Vista: whole nodes, GPUs that Slurm does not count, and a filter that refuses on stdout.
gpu_node=$cpu_node
gres_conf=
site_conf='PartitionName=gg Nodes=c[1-2] MaxTime=2-00:00:00 OverSubscribe=EXCLUSIVE
PartitionName=gh-dev Nodes=g[1-2] MaxTime=02:00:00 OverSubscribe=EXCLUSIVE
PartitionName=gh Nodes=g[1-2] MaxTime=2-00:00:00 OverSubscribe=EXCLUSIVE'

prepare_cluster() { own_scratch; }
