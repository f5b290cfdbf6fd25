# shellcheck shell=bash disable=SC2034,SC2154 # slurm-rig reads and sets the variables.
# Like NERSC's Perlmutter: a constraint picks the kind of node, nodes are whole, and tasks are bound to cores.
# The nodes claim only two CPUs, since binding needs real ones.
cpu_node='CPUs=2 RealMemory=16000 Features=milan,cpu'
gpu_node='CPUs=2 RealMemory=16000 Features=a100,gpu,hbm40g Gres=gpu:2'
gres_conf='NodeName=g[1-2] Name=gpu File=/run/gpu[0-1] Flags=nvidia_gpu_env'
site_conf='TaskPlugin=task/affinity
TaskPluginParam=Cores
PartitionName=regular_milan Nodes=c[1-2] MaxTime=2-00:00:00 OverSubscribe=EXCLUSIVE
PartitionName=regular_gpu Nodes=g[1-2] MaxTime=2-00:00:00 OverSubscribe=EXCLUSIVE'

prepare_cluster() { own_scratch; }
