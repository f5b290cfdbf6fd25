#!/bin/bash
#SBATCH -p long -t 5 --nodes=2-3 --ntasks-per-node=2 --mem=500
for node in $(scontrol show hostnames); do
	echo "$node slots=$SLURM_NTASKS_PER_NODE"
done >hosts.result
# This stands for a launcher that logs in to the other nodes itself.
./probe --hostfile hosts.result
