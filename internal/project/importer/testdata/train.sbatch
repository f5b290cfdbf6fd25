#!/bin/bash
#SBATCH -J drive -A def-lab
#SBATCH --time=0-03:30   # D-H:M
#SBATCH --cpus-per-task 4
#SBATCH --mem-per-cpu=2G
#SBATCH --gres=gpu:v100:1
#SBATCH --constraint="skylake|cascade"
#SBATCH --array=0-9%3
#SBATCH -o logs/%A_%a.out
##SBATCH --qos=old

module purge
module load apptainer/1.3
IMAGE=/project/lab/sim.sif
cd "$SLURM_SUBMIT_DIR"
srun singularity exec --nv -B /project/maps:/maps:ro,/scratch --env MODE=fast "$IMAGE" \
python drive.py --seed "$SLURM_ARRAY_TASK_ID"
