# shellcheck shell=bash disable=SC2034,SC2154 # slurm-rig reads and sets the variables.
# Like Mila's cluster: jobs are preempted, either at once and then requeued, or with a grace time and then cancelled.
gpu_node="$cpu_node Gres=gpu:l40s:2"
gres_conf='NodeName=g[1-2] Name=gpu Type=l40s File=/run/gpu[0-1] Flags=nvidia_gpu_env'
site_conf='PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=long Nodes=g[1-2] MaxTime=7-00:00:00 Default=YES
PartitionName=long-cpu Nodes=c[1-2] MaxTime=7-00:00:00
PartitionName=long-grace Nodes=g[1-2] MaxTime=7-00:00:00 GraceTime=120 PreemptMode=CANCEL
PartitionName=unkillable Nodes=g[1-2] MaxTime=2-00:00:00 PriorityTier=9 PreemptMode=OFF'

prepare_cluster() { own_scratch; }
