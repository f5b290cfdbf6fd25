# shellcheck shell=bash disable=SC2034,SC2154 # slurm-rig reads and sets the variables.
# Like LUMI: a job names its project and its partition, the home folder is tiny, scratch space is the project's,
# and the GPUs are AMD's.
account=project_465000001
gpu_node="$cpu_node Gres=gpu:mi250:2"
gres_conf='NodeName=g[1-2] Name=gpu Type=mi250 File=/run/gpu[0-1] Flags=amd_gpu_env'
site_conf='PartitionName=standard Nodes=c[1-2] MaxTime=2-00:00:00 OverSubscribe=EXCLUSIVE
PartitionName=standard-g Nodes=g[1-2] MaxTime=2-00:00:00 OverSubscribe=EXCLUSIVE
PartitionName=dev-g Nodes=g[1-2] MaxTime=03:00:00
PartitionName=small Nodes=c[1-2] MaxTime=3-00:00:00
PartitionName=small-g Nodes=g[1-2] MaxTime=3-00:00:00'

prepare_cluster() {
	groupadd --users "$user" $account
	install -d -m 2770 -g $account /scratch/$account
	limit_home 1m
}
