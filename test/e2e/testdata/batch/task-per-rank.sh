#!/bin/bash
#SBATCH --partition=long --time=5
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --mem=500
export WORLD_SIZE=$((SLURM_NNODES * SLURM_NTASKS_PER_NODE))
echo "world of $WORLD_SIZE"
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR
module purge
module load demo
srun ./probe train
