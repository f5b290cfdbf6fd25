#!/bin/bash
#SBATCH -p long -t 5 --nodes=2 --tasks-per-node=1 --mem=500
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
srun --nodes=1 --ntasks=1 -w "${nodes[0]}" ./probe head &
for ((i = 1; i < SLURM_JOB_NUM_NODES; i++)); do
	srun --nodes=1 --ntasks=1 -w "${nodes[i]}" ./probe worker "$i" &
done
wait
./probe driver
