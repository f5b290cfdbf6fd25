#!/bin/bash
#SBATCH -p long -t 5 -N 2 -n 2 --mem=500
#SBATCH --array=3-5:2
srun ./probe --fold "$SLURM_ARRAY_TASK_ID" of "$SLURM_ARRAY_TASK_COUNT" with $# arguments |
	tee "fold$SLURM_ARRAY_TASK_ID.result"
