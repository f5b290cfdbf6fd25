#!/bin/bash
#SBATCH -p long -t 10 --nodes=2 --ntasks-per-node=1 --mem=2G
# shellcheck source=/dev/null
source activate
head_ip=$(srun --nodes=1 --ntasks=1 -w "$(hostname)" hostname --ip-address)
srun torchrun --nnodes "$SLURM_NNODES" --nproc_per_node 1 --rdzv_backend c10d --rdzv_id "$SLURM_JOB_ID" \
	--rdzv_endpoint "$head_ip:$((10000 + SLURM_JOB_ID))" ranks.py 2>"errors.$SLURM_JOB_ID"
